"""Inject faults into a gallery's writes, and check what is left. Needs Linux and a C compiler.

    python tests/gallery/faults.py 1200

Each trial runs a few random changes in a child process whose Nth write, sync, truncation, creation
or unlink (SQLite's included) kills it or fails. In half of the trials the power then goes too: the
files are made again from a log of those calls, with whatever was not synced dropped, torn or
garbled. One trial in five migrates a gallery of format 1 instead.
"""

import argparse
import collections
import ctypes
import io
import os
import random
import shutil
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path

import filelock  # noqa: F401 - or each child would import it
import numpy as np

from irisdex import Gallery, GalleryError, synthetic

KINDS = ("kill", "one error", "errors from then on", "full disk")
SECTOR = 512
RESIDENTS = 506  # so that adds cross the end of a block
POOL = synthetic.codes(RESIDENTS + 24, seed=11)


def person(at):
    return f"person-{at:04}-id"


def image(at):
    return f"the image of {person(at)}".encode() if at >= RESIDENTS - 10 else None


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def plan(rng, present):
    """Random changes, each with the positions in POOL that it is about."""
    present, steps = set(present), []
    for _ in range(4):
        if not present or rng.random() < 0.55:
            absent = sorted(set(range(len(POOL))) - present)
            steps.append(("add", rng.sample(absent, rng.randint(1, min(9, len(absent))))))
            present |= set(steps[-1][1])
        else:
            steps.append(
                ("remove", rng.sample(sorted(present)[-40:], rng.randint(1, min(5, len(present)))))
            )
            present -= set(steps[-1][1])
    return steps


def apply(gallery, verb, positions):
    ids = [person(at) for at in positions]
    if verb == "upgrade":
        gallery.upgrade()
    elif verb == "add":
        images = [image(at) for at in positions]
        attributes = {id: {"own": id} for id in ids}
        gallery.add(ids, POOL[positions].replace(images=images), attributes=attributes)
    else:
        gallery.remove(ids, missing_ok=True)


def run_child(folder, steps, kind, nth):
    """Run `steps` with a fault. Returns the log as (call, name, number, data)."""
    with tempfile.TemporaryFile() as log:
        if not (child := os.fork()):
            try:
                shim = ctypes.CDLL(os.environ["LD_PRELOAD"])
                shim.arm(os.fsencode(folder), log.fileno(), kind, ctypes.c_long(nth))
                gallery = Gallery.open(folder)
                for number, step in enumerate(steps):
                    os.write(log.fileno(), b"start . %d 0\n" % number)
                    try:
                        apply(gallery, *step)
                    except GalleryError:
                        continue
                    os.write(log.fileno(), b"done . %d 0\n" % number)
            except GalleryError:
                pass  # the fault struck while a new gallery was being set up
            except BaseException:
                traceback.print_exc()
                os._exit(1)
            os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status == 0 or (status == -9 and KINDS[kind] == "kill"), f"exit status {status}"
        log.seek(0)
        stream = io.BytesIO(log.read())
    lines = (line.decode().split() for line in iter(stream.readline, b""))
    return [(call, name, int(at), stream.read(int(size))) for call, name, at, size in lines]


class File:
    """A file's changes in order, each [offset, data or None to truncate, state]."""

    def __init__(self, content=b""):
        self.content, self.changes = content, []

    def after_power_cut(self, rng, shares_bytes):
        content = bytearray(self.content)
        fates = rng.choice([["drop"], ["keep"], ["drop", "keep"], ["drop", "keep", "garble"]])
        for at, data, state in self.changes:
            if data is None:
                if state == "synced" or rng.random() < 0.5:
                    content = content[:at].ljust(at, b"\0")
                continue
            for start in range(at - at % SECTOR, at + len(data), SECTOR):
                first = max(start, at)
                piece = data[first - at : start + SECTOR - at]
                fate = "keep" if state == "synced" else rng.choice(fates)
                if fate == "garble" and not shares_bytes:
                    piece = rng.randbytes(len(piece))
                if fate != "drop":
                    content.extend(bytes(max(first - len(content), 0)))
                    content[first : first + len(piece)] = piece
        return bytes(content)


def cut_power(folder, base, log, rng, unsynced):
    """Replace `folder` by what a disk might hold. Syncs of the file `unsynced` do nothing."""
    history = {name: [File(content)] for name, content in files_in(base).items()}
    for call, name, at, data in log:
        if (folder / name).is_dir():
            for child, files in history.items():
                if call == "sync" and Path(child).parent == Path(name):
                    del files[:-1]
            continue
        files = history.setdefault(name, [None])
        if call == "unlink":
            files.append(None)
            continue
        if files[-1] is None:
            files.append(File())
        if call in ("write", "truncate"):
            files[-1].changes.append([at, data if call == "write" else None, "cached"])
        elif call != "create" and name != unsynced:
            # After a failed sync Linux calls the pages clean, so no later sync writes them.
            for change in files[-1].changes:
                if change[2] == "cached":
                    change[2] = "synced" if call == "sync" else "doubtful"
    for name in files_in(folder):
        (folder / name).unlink()
    for name, files in history.items():
        if (file := rng.choice(files)) is not None:
            (folder / name).write_bytes(file.after_power_cut(rng, name == "planes.bin"))


def outcomes(present, steps, log):
    """Every set of people that the gallery may hold: a step that was not acknowledged may count."""
    states = [frozenset(present)]
    done = {at for call, _, at, _ in log if call == "done"}
    for number in (at for call, _, at, _ in log if call == "start"):
        verb, positions = steps[number]
        changed = [s | set(positions) if verb == "add" else s - set(positions) for s in states]
        states = changed if number in done else states + changed
    return states


def inspect(folder, present, steps, log):
    with Gallery.open(folder) as gallery:
        held = frozenset(int(id.split("-")[1]) for id in gallery)
        assert held in outcomes(present, steps, log), "a change was lost, or half made"
        assert (report := gallery.check()), report.problems
        for ids, templates, _ in gallery.batches(images=True):
            positions = [int(id.split("-")[1]) for id in ids]
            expected = POOL[positions]
            assert gallery.attributes_of(ids) == {id: {"own": id} for id in ids}
            assert not gallery.keeps_images or list(templates.images) == [*map(image, positions)]
            assert np.array_equal(templates.packed_codes, expected.packed_codes)
            assert np.array_equal(templates.packed_masks, expected.packed_masks)
        touched = sorted({at for _, positions in steps for at in positions})
        found = [
            [match.id for match in matches]
            for matches in gallery.identify(POOL[touched], threshold=0.3)
        ]
        assert found == [[person(at)] * (at in held) for at in touched], "a search is wrong"

        for verb, positions in steps:  # running the job again finishes it
            apply(gallery, verb, positions)
            present = present | set(positions) if verb == "add" else present - set(positions)
        assert list(gallery) == [person(at) for at in sorted(present)]
        assert (report := gallery.check()), report.problems
    everything = b"".join(files_in(folder).values())
    for at in set(touched) - present:
        assert person(at).encode() not in everything, "an id was left behind"
        assert POOL.packed_codes[at, 600:664].tobytes() not in everything, "a code was left behind"


def described(folder):
    with Gallery.open(folder) as gallery:
        assert (report := gallery.check()), report.problems
        [(ids, templates, slots)] = gallery.batches()
        bits = templates.packed_codes.tobytes(), templates.packed_masks.tobytes()
        return ids, slots.tolist(), bits, templates.eyes, templates.names, gallery.threshold


def inspect_migration(folder, original):
    assert described(folder) == described(original), "the migration lost something"
    with Gallery.open(folder) as gallery:
        gallery.upgrade()
        assert gallery.info().format == 2
    assert described(folder) == described(original), "the migration lost something"


def trials(count, seed, unsynced, scratch):
    filled, new, folder = scratch / "filled", scratch / "new", scratch / "gallery"
    new.mkdir()
    (new / "catalogue.sqlite").touch()  # the first thing that Gallery.create does
    with Gallery.create(filled, keep_images=True) as gallery:
        apply(gallery, "add", list(range(RESIDENTS)))
        apply(gallery, "remove", [70, 300, 501])
    old = scratch / "old" / "gallery"
    shutil.unpack_archive(Path(__file__).with_name("format-1.zip"), old.parent)
    tally, failures = collections.Counter(), 0
    for trial in range(count):
        rng = random.Random(f"{seed} {trial}")
        base, present = filled, set(range(RESIDENTS)) - {70, 300, 501}
        if rng.random() < 0.2:
            base, present = new, set()
        steps, kind, power_cut = plan(rng, present), trial % len(KINDS), trial // len(KINDS) % 2
        if trial % 5 == 4:
            base, steps = old, [("upgrade", [])]
        nth = rng.randint(1, 900)
        while True:
            shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(base, folder)
            log = run_child(folder, steps, kind, nth)
            if any(call == "fault" for call, *_ in log):
                break
            nth = rng.randint(1, sum(call not in ("start", "done") for call, *_ in log))
        if power_cut:
            cut_power(folder, base, log, rng, unsynced)
        label = KINDS[kind] + ", then a power cut" * power_cut
        tally[label] += 1
        try:
            if base == old:
                inspect_migration(folder, old)
            else:
                inspect(folder, present, steps, log)
        except (AssertionError, GalleryError) as error:
            failures += 1
            print(f"trial {trial} ({label}, call {nth}): {error!r}")
    for label, number in tally.items():
        print(f"{number:6} {label}")
    print(f"{count} faults, {failures} failures")
    return failures


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--unsynced", metavar="FILE", help="a control: this must cause failures")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if os.environ.get("LD_PRELOAD", "").endswith("faults.so"):
            return bool(trials(args.count, args.seed, args.unsynced, Path(scratch).resolve()))
        shim, source = f"{scratch}/faults.so", Path(__file__).with_suffix(".c")
        subprocess.run(["cc", "-shared", "-fPIC", "-o", shim, source, "-ldl"], check=True)
        return subprocess.call([sys.executable, *sys.argv], env=os.environ | {"LD_PRELOAD": shim})


if __name__ == "__main__":
    sys.exit(main())
