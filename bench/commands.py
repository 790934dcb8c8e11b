"""What whole commands cost: start-up, encoding a folder on every core, and printing results.

    python bench/commands.py [--images 1200] [--probes 50000]

Uses generated eyes. Compile the bytecode first, as an installed package has it.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

import irisdex
from irisdex import synthetic


def seconds(*arguments, repeats=1):
    """The shortest wall time of a Python process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)
        times.append(time.perf_counter() - start)
    return min(times)


def command(*arguments, repeats=1):
    return seconds("-m", "irisdex", *arguments, repeats=repeats)


def start_up(folder):
    image = next((folder / "images").iterdir())
    command("enroll", folder / "one", image)
    ours = command("identify", folder / "one", image, repeats=5)
    floor = seconds("-c", "import numpy, cv2, click, PIL.PngImagePlugin", repeats=5)
    print(f"identify, one image: {ours * 1e3:.0f} ms; importing its libraries {floor * 1e3:.0f} ms")


def encoding(folder, count):
    arguments = ("encode", folder / "images", "-o", folder / "images.npz")
    one, every = command(*arguments, "--jobs", 1), command(*arguments)
    print(
        f"encode, {count:,} images: {count / one:.0f} a second in one process, "
        f"{count / every:.0f} on {os.cpu_count()} cores ({one / every:.2f} x)"
    )


def printing(folder, count):
    probes = synthetic.codes(count).replace(names=[f"p{at}/L/1" for at in range(count)])
    irisdex.save(folder / "probes.npz", probes)
    irisdex.save(folder / "members.npz", probes[:100])
    command("enroll", folder / "hundred", folder / "members.npz")
    ours = command("identify", folder / "hundred", folder / "probes.npz", "--json")
    start = time.perf_counter()
    with irisdex.Gallery.open(folder / "hundred") as gallery:
        gallery.identify(irisdex.load(folder / "probes.npz"))
    library = time.perf_counter() - start
    print(f"identify, {count:,} probes among 100: {ours:.2f} s; from Python {library:.2f} s")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=int, default=1200)
    parser.add_argument("--probes", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "images").mkdir()
        for identity in range(10):
            Image.fromarray(synthetic.eye_image(identity)).save(folder / f"{identity}.png")
        for at in range(options.images):
            os.link(folder / f"{at % 10}.png", folder / f"images/{at}.png")
        start_up(folder)
        encoding(folder, options.images)
        printing(folder, options.probes)


if __name__ == "__main__":
    main()
