"""What the search benchmarks share: a gallery of real codes among distractors, and the peer."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from common import firsts, generated, seconds

from irisdex import Gallery, Templates, _core, sources, synthetic

CHUNK = 100_000


def default_source():
    """USIT's log-Gabor codes of IITD if IRISDEX_DATA is set; None stands for generated codes."""
    data = os.environ.get("IRISDEX_DATA")
    return data and Path(data, "codes", "iitd-lg.npz")


def labelled(source):
    """Each usable template's person and eye, and the templates."""
    if not source:
        eyes, captures = generated(800)
        return eyes, eyes, captures
    data = sources.read_labelled(source)
    usable = _core.find_flaws(data.templates) == 0
    return np.array(data.ids)[usable], np.array(data.classes)[usable], data.templates[usable]


@dataclass
class Population:
    """Half the people give distractors. The others enrol one image an eye and probe with more."""

    donors: Templates
    members: Templates
    member_eyes: list
    probes: Templates
    probe_eyes: np.ndarray

    @classmethod
    def of(cls, source, masks=True):
        people, eyes, templates = labelled(source)
        templates = templates if masks else templates.without_masks()
        donor = np.unique(people, return_inverse=True)[1] % 2 == 0
        first = firsts(eyes)
        rest = np.random.default_rng(0).permutation(np.flatnonzero(~donor & ~first))
        enrolled = ~donor & first
        members = templates[enrolled], eyes[enrolled].tolist()
        return cls(templates[donor], *members, templates[rest], eyes[rest])

    def chunks(self, start, stop):
        """Ids and templates number `start` to `stop` of an endless gallery, members first."""
        if not start:
            yield self.member_eyes[:stop], self.members[:stop]
            start = len(self.members)
        for at in range(start, stop, CHUNK):
            count = min(CHUNK, stop - at)
            spliced = synthetic.splice(self.donors, count + count // 50 + 10, seed=at)
            spliced = spliced[_core.find_flaws(spliced) == 0][:count]
            yield [f"x{i}" for i in range(at, at + count)], spliced

    def grow(self, gallery, size):
        for ids, templates in self.chunks(gallery.slots, size):
            gallery.add(ids, templates)
        return gallery

    def gallery(self, size):
        return self.grow(Gallery(), size)


def rolled(probe):
    """A probe's packed code at each shift: the peers take every shift as a query."""
    shifts = range(-probe.max_shift, probe.max_shift + 1)
    return Templates([np.roll(probe.codes[0], shift, axis=-1) for shift in shifts]).packed_codes


class NumKong:
    """The fastest peer. Only its distances are timed, not the search for the least of them."""

    def __init__(self, codes, probe):
        import numkong

        self.count, self.distances = len(codes), numkong.hammings_packed
        self.arguments = rolled(probe), numkong.hammings_pack(codes)
        self.out = self.distances(*self.arguments)

    def rate(self):
        return self.count / seconds(self.distances, *self.arguments, out=self.out)


def packed_codes(population, size):
    return np.concatenate([templates.packed_codes for _, templates in population.chunks(0, size)])


class Targets:
    """Prints figures beside their targets, and remembers whether all were met."""

    met = True

    def show(self, name, figure, least=None, most=None, unit="x", note=""):
        target = f"at least {least}" if least else f"at most {most}" if most else ""
        missed = (least and figure < least) or (most and figure > most)
        self.met &= not missed
        verdict = "MISSED" if missed else ""
        print(f"{name:48}{figure:9.2f} {unit:3} {target:14}{verdict:7}{note}".rstrip(), flush=True)
