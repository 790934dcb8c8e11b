"""What the search benchmarks share: a gallery of real codes among distractors, and the peer."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import impostor_pairs
import numpy as np
import real_eyes
from common import firsts, generated, seconds

from irisdex import Gallery, Templates, flaws, sources, synthetic
from irisdex.encoder import resolve

MILLION, CHUNK = 1_000_000, 100_000


def add_source_arguments(parser):
    parser.add_argument(
        "source",
        nargs="?",
        help="a labelled folder or template set; by default all the images in IRISDEX_DATA, or "
        "generated codes without it",
    )
    parser.add_argument("--cache", type=Path, help="a folder to keep those images' templates in")


class Labelled(NamedTuple):
    """Usable templates, with the set, the person and the eye of each."""

    sets: np.ndarray
    people: np.ndarray
    eyes: np.ndarray
    templates: Templates

    @classmethod
    def of(cls, source, cache=None):
        if source:
            data = sources.read_labelled(source)
            sets = np.full(len(data.ids), Path(source).stem)
            # IITD's codes hold six people twice, as its images do.
            name = Path(source).stem.removesuffix("-lg").removesuffix("-dw")
            people = np.array([real_eyes.person_of(name, id) for id in data.ids])
            everyone = cls(sets, people, np.array(data.classes), data.templates)
            return everyone.only(~np.isin(np.arange(len(sets)), list(flaws(data.templates))))
        if "IRISDEX_DATA" in os.environ:
            return cls.real(cache)
        eyes, captures = generated(800)
        return cls(
            np.full(len(eyes), "generated"), (eyes.astype(int) // 2).astype(str), eyes, captures
        )

    @classmethod
    def real(cls, cache, parts=("tuning", "aside"), encoder=None):
        name = resolve(encoder)
        templates = Templates.concatenate(
            impostor_pairs.encoded(name, part, cache and cache / f"{name}-{part}.npz").templates
            for part in parts
        )
        sets, people, eyes, mirrored = np.array([each.split("|") for each in templates.names]).T
        # Two sets share some people, and mirror one another, so each keeps its own eyes.
        everyone = cls(sets, people, np.char.add(sets, eyes), templates)
        return everyone.only((mirrored == "0") & (sets != "generated"))

    def only(self, chosen):
        return Labelled(*(column[chosen] for column in self))


@dataclass
class Population:
    """A third of the people give distractors, a third are members, and the rest are strangers.

    Members enrol one image of each eye. The probes are the members' other images and the
    strangers', by turns, and come from each set in turn.
    """

    donors: Templates
    members: Labelled
    probes: Labelled
    is_member: np.ndarray

    @classmethod
    def of(cls, data, masks=True):
        if not masks:
            data = data._replace(templates=data.templates.without_masks())
        role = np.unique(data.people, return_inverse=True)[1] % 3
        enrolled = (role == 1) & firsts(data.eyes)
        rng = np.random.default_rng(0)
        queues = [
            rng.permutation(np.flatnonzero((data.sets == name) & (role == kind) & ~enrolled))
            for name in np.unique(data.sets)
            for kind in (1, 2)
        ]
        turns = np.concatenate([np.arange(len(queue)) for queue in queues])
        order = np.concatenate(queues)[np.argsort(turns, kind="stable")]
        return cls(
            data.templates[role == 0], data.only(enrolled), data.only(order), role[order] == 1
        )

    def chunks(self, start, stop):
        """Ids and templates number `start` to `stop` of an endless gallery, members first."""
        if not start:
            yield self.members.people[:stop].tolist(), self.members.templates[:stop]
            start = len(self.members.people)
        for at in range(start, stop, CHUNK):
            count = min(CHUNK, stop - at)
            spliced = synthetic.splice(self.donors, count + count // 50 + 10, seed=at)
            spliced = spliced[~np.isin(np.arange(len(spliced)), list(flaws(spliced)))][:count]
            yield [f"x{i // 2}" for i in range(at, at + count)], spliced  # two eyes each

    def grow(self, gallery, size):
        for ids, templates in self.chunks(gallery.slots, size):
            gallery.add(ids, templates)
        return gallery

    def gallery(self, size):
        return self.grow(Gallery(), size)

    def iris_rows(self, templates):
        """The codes less their last rows, if all the donors mask those."""
        rows = np.flatnonzero(self.donors[:100].masks.any(axis=(0, 2)))[-1] + 1
        shape = rows, templates.shape[1]
        codes = templates.packed_codes[:, : -(-rows * shape[1] // 8)]
        return Templates.from_packed(codes, shape=shape, max_shift=templates.max_shift)

    def both_eyes(self, count):
        """Probes of two different eyes of one person, and that person, `count` times over."""
        waiting, pairs = {}, []
        for at, person in enumerate(self.probes.people):
            first = waiting.setdefault((self.probes.sets[at], person), at)
            if self.probes.eyes[first] != self.probes.eyes[at]:
                pairs.append((self.probes.templates[[first, at]], person))
                del waiting[self.probes.sets[at], person]
        return pairs[:count]

    def outcome(self, answers, people):
        """In words, how many members the answers for these people hold, and how many wrong ids."""
        members = set(self.members.people)
        due = list(zip(answers, people, strict=True))
        found = [person in [m.id for m in row] for row, person in due if person in members]
        wrong = sum(match.id != person for row, person in due for match in row)
        return f"{sum(found)} of {len(found)} members", f"{wrong} wrong"


def rolled(probe):
    """A probe's packed code at each shift: the peers take every shift as a query."""
    shifts = range(-probe.max_shift, probe.max_shift + 1)
    return Templates([np.roll(probe.codes[0], shift, axis=-1) for shift in shifts]).packed_codes


class NumKong:
    """The fastest peer, on 20 x 512 bits at 33 shifts unless it is given other codes.

    Only its distances are timed, not the search for the least of them.
    """

    def __init__(self, codes=None, probe=None):
        import numkong

        if codes is None:  # its time does not depend on the bits
            probe = synthetic.codes(1)
            codes = synthetic.splice(synthetic.codes(100), 200_000).packed_codes
        self.count, self.distances = len(codes), numkong.hammings_packed
        self.arguments = rolled(probe), numkong.hammings_pack(codes)
        self.out = self.distances(*self.arguments)

    def nearest(self, queries, count):
        """The positions of each query's nearest codes."""
        distances = np.asarray(self.distances(queries, self.arguments[1]))
        return np.argpartition(distances, count, axis=1)[:, :count]

    def rate(self):
        return self.count / seconds(self.distances, *self.arguments, out=self.out)


def packed_codes(population, size):
    chunks = (population.iris_rows(templates) for _, templates in population.chunks(0, size))
    return np.concatenate([chunk.packed_codes for chunk in chunks])


class Targets:
    """Prints figures beside their targets, and remembers whether all were met."""

    met = True

    def show(self, name, figure, least=None, most=None, unit="x", note=""):
        target = f"at least {least}" if least else f"at most {most}" if most else ""
        missed = (least and figure < least) or (most and figure > most)
        self.met &= not missed
        verdict = "MISSED" if missed else ""
        print(f"{name:48}{figure:9.2f} {unit:3} {target:14}{verdict:7}{note}".rstrip(), flush=True)
