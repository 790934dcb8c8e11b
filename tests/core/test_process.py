"""How searches behave in a process: signals, fork and the kernel setting."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")

GALLERY = """
import os, signal, irisdex
from irisdex import synthetic
codes, gallery = synthetic.codes(3000), irisdex.Gallery()
gallery.add([str(i) for i in range(3000)], codes)
"""


def run(program, **environment):
    command = [sys.executable, "-c", program]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    return done.stdout.strip() or done.stderr


@posix
def test_ctrl_c_stops_a_long_search():
    program = """
signal.signal(signal.SIGALRM, signal.default_int_handler)
probes, reports = codes[list(range(3000)) * 20], []
def progress(done, total):
    reports.append(done / total)
    if len(reports) == 1:
        signal.setitimer(signal.ITIMER_REAL, 0.01)
try:
    gallery.identify(probes, method="exact", threads=2, progress=progress)
except KeyboardInterrupt:
    print(reports[-1] < 0.5, gallery.identify(codes[7])[0][0].id)
"""
    assert run(GALLERY + program) == "True 7"


@posix
def test_a_forked_child_searches_on_threads():
    program = """
search = lambda: gallery.identify(codes[:9], method="exact", threads=3)[8][0].id
search()
if not os.fork():
    print(search(), flush=True)
    os._exit(0)
os.wait()
"""
    assert run(GALLERY + program) == "8"


def test_the_environment_forces_a_kernel(kernels):
    program = "import irisdex; print(irisdex.kernel())"
    assert run(program, IRISDEX_KERNEL="portable") == "portable"
    assert run(program, IRISDEX_KERNEL="") == kernels[-1]
    message = f"InputError: IRISDEX_KERNEL must be one that this CPU runs ({', '.join(kernels)})"
    assert message in run(GALLERY, IRISDEX_KERNEL="sse9")


@pytest.mark.parametrize("workers", [0, 1])
def test_a_test_run_names_the_kernels_that_it_could_not_try(kernels, workers):
    pytest.importorskip("xdist")
    one_test = Path(__file__).with_name("test_grouping.py")
    command = [sys.executable, "-m", "pytest", "-q", f"-n{workers}", "--setup-plan", one_test]
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    untried = re.findall(r"NOT TRIED: (\w+), which needs an? .* CPU", output)
    assert untried and sorted(untried + kernels) == ["avx2", "avx512", "neon", "portable"]


def test_the_readme_program_names_the_right_person():
    readme = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
    [program] = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    assert re.fullmatch(r"bob 0\.\d+ -?\d+", run(program))
