"""Times the same searches through the C interface and through `Gallery.identify`.

The two take turns on one thread. Exits with 1 if C is slower by more than the noise allowed.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import irisdex
from irisdex import sdk, synthetic

PROBES = 8
NOISE = 0.05  # In a large gallery both spend nearly all their time in the same code.
CASES = [("auto", 1), ("auto", PROBES), ("exact", 1)]
C_METHODS = {"auto": 0, "exact": 1}


def write(path: Path, templates: irisdex.Templates) -> Path:
    with path.open("wb") as file:
        for bits in templates.packed_codes, templates.packed_masks:
            np.asarray(bits).tofile(file)
    return path


def time_python(
    gallery: irisdex.Gallery, probes: irisdex.Templates, method: str, batch: int
) -> tuple[float, int]:
    batches = [probes[first : first + batch] for first in range(0, PROBES, batch)]
    sum_of_ids = 0
    start = time.perf_counter()
    for some in batches:
        for matches in gallery.identify(some, method=method, threads=1):
            sum_of_ids += sum(int(match.id) for match in matches)
    return time.perf_counter() - start, sum_of_ids


def measure(program: Path, size: int, rounds: int) -> Iterator[tuple[str, int, float, float]]:
    """Yields each case with its median seconds a probe, in C and in Python."""
    people = synthetic.codes(size)
    probes = synthetic.recapture(people[size - PROBES :])
    gallery = irisdex.Gallery()
    gallery.add([str(number) for number in range(size)], people)
    files = write(program.with_name("people"), people), write(program.with_name("probes"), probes)

    pipe = subprocess.PIPE
    with subprocess.Popen([program, *files], stdin=pipe, stdout=pipe, text=True) as child:
        assert child.stdin and child.stdout
        for method, batch in CASES:
            c, python = [], []
            for _ in range(rounds):
                print(C_METHODS[method], batch, file=child.stdin, flush=True)
                c_seconds, c_ids = child.stdout.readline().split()
                seconds, ids = time_python(gallery, probes, method, batch)
                if ids != int(c_ids):
                    sys.exit("C and Python found different people")
                c.append(float(c_seconds) / PROBES)
                python.append(seconds / PROBES)
            yield method, batch, statistics.median(c), statistics.median(python)


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[1000, 100_000])
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()

    slower = False
    print("| Templates | Method | Probes a call | C, ms a probe | Python | C's speed |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as folder:
        program, source = Path(folder, "c_interface"), Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-O2", source, *sdk.cflags(), *sdk.libs(), "-o", program], check=True)
        for size in arguments.sizes:
            for method, batch, c, python in measure(program, size, arguments.rounds):
                times = f"{c * 1e3:.3f} | {python * 1e3:.3f} | {python / c:.2f} x"
                print(f"| {size:,} | {method} | {batch} | {times} |")
                slower |= python / c < 1 - NOISE
    return slower


if __name__ == "__main__":
    sys.exit(main())
