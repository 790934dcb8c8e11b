import os
from pathlib import Path

import numpy as np
import pytest

from irisdex import InputError, _core

#: What each needs, slowest first.
KERNELS = {
    "portable": "any CPU",
    "avx2": "an x86-64 CPU with AVX2 and BMI2",
    "avx512": "an x86-64 CPU with AVX-512 VPOPCNTDQ and BITALG",
    "neon": "a 64-bit ARM CPU",
}


def pytest_configure():
    folder = os.environ.get("IRISDEX_DATA")
    if folder and not Path(folder).is_dir():
        raise pytest.UsageError(f"IRISDEX_DATA is {folder}, which is not a folder")


@pytest.fixture(scope="session")
def data():
    """The folder of real, research-only eye data."""
    folder = os.environ.get("IRISDEX_DATA")
    if not folder:
        pytest.skip("needs real eye data: set IRISDEX_DATA to its folder")
    return Path(folder).resolve()


def runnable_kernels():
    before, names = _core.kernel(), []
    for name in KERNELS:
        try:
            _core.use_kernel(name)
        except InputError:
            continue
        names.append(name)
    _core.use_kernel(before)
    return names


def pytest_terminal_summary(terminalreporter):
    """A run that passes says nothing about the other kernels, so name them."""
    runnable = runnable_kernels()
    terminalreporter.section("kernels")
    terminalreporter.line(f"this CPU runs: {', '.join(runnable)}")
    for name, needs in KERNELS.items():
        if name not in runnable:
            terminalreporter.line(f"NOT TRIED: {name}, which needs {needs}", yellow=True)


@pytest.fixture(scope="session")
def kernels():
    """The names of the kernels that this CPU runs."""
    return runnable_kernels()


@pytest.fixture
def each_kernel(kernels):
    """A generator function that switches to each kernel in turn."""
    before = _core.kernel()

    def switch():
        for name in kernels:
            _core.use_kernel(name)
            yield name

    yield switch
    _core.use_kernel(before)


@pytest.fixture(scope="session")
def numpy_compare():
    """The score's definition in plain NumPy: (scores, shifts), each (probes, references)."""

    def compare(probes, references, max_shift, normalise=True):
        shifts = np.array(sorted(range(-max_shift, max_shift + 1), key=abs))
        codes, masks, scores = references.codes, references.masks, []
        for shift in shifts:
            usable = np.roll(probes.masks, shift, axis=-1)[:, None] & masks
            differ = np.roll(probes.codes, shift, axis=-1)[:, None] != codes
            n, d = usable.sum((2, 3)), (usable & differ).sum((2, 3))
            plain = np.where(n > 0, d / np.maximum(n, 1), 0.5)
            weight = np.sqrt(n / np.prod(probes.shape)) if normalise else 1
            scores.append(0.5 - (0.5 - plain) * weight)
        return np.min(scores, axis=0), shifts[np.argmin(np.round(scores, 13), axis=0)]

    return compare
