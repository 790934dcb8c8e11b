"""What a client knows of one committed state of a sharded gallery."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from irisdex.cluster.register import Register
from irisdex.cluster.shard import Shard, Survey
from irisdex.cluster.workers import Task, Workers
from irisdex.errors import GalleryError
from irisdex.gallery import Gallery, Info
from irisdex.gallery.request import Progress, Request
from irisdex.templates import Templates

_T = TypeVar("_T")


class State:
    """The register, and the shards' sizes and samples, which are fetched once for each change."""

    def __init__(self, folder: Path, register: Register, workers: Workers, timeout: float) -> None:
        self.register, self.workers = register, workers
        self._folder, self._timeout = folder, timeout
        self.shards = [
            Shard.of(folder, register, n, timeout) for n in range(len(register.revisions))
        ]
        self._surveys: dict[Shard, Survey] = {}
        self._model: Gallery | None = None

    def refreshed(self) -> State:
        """The present state, with what still holds of this one."""
        register = Register.read(self._folder)
        if register == self.register:
            return self
        if register.identity != self.register.identity:
            raise GalleryError(f"{self._folder}: was replaced by another gallery: open it again")
        state = State(self._folder, register, self.workers, self._timeout)
        state._surveys = {s: self._surveys[s] for s in state.shards if s in self._surveys}
        return state

    def home(self, id: str) -> Shard:
        [number] = self.register.group([id])
        return self.shards[number]

    def divide(self, ids: Sequence[str] | None) -> dict[Shard, list[str] | None]:
        """The shards of `ids`, with the ids of each. None stands for everyone."""
        if ids is None:
            return dict.fromkeys(self.shards)
        groups = sorted(self.register.group(ids).items())
        return {self.shards[number]: [ids[at] for at in own] for number, own in groups}

    def counts(self, ids: Sequence[str]) -> dict[Shard, dict[str, int]]:
        """`Gallery.counts` of each shard that would hold any of `ids`."""
        found = {}
        for shard, own in self.divide(ids).items():
            with shard.open() as gallery:
                found[shard] = gallery.counts(own or ())
        return found

    def each(
        self,
        call: Callable[[Shard], _T],
        progress: Progress | None = None,
        shards: Sequence[Shard] | None = None,
    ) -> list[_T]:
        """`call` of each of `shards`, or of all, on the workers."""
        chosen = self.shards if shards is None else shards
        results: dict[int, _T] = {}
        for at, result in self.workers.run(Task(s.number, partial(call, s)) for s in chosen):
            results[at] = result
            if progress:
                progress(len(results), len(chosen))
        return [results[at] for at in range(len(chosen))]

    def survey(self, progress: Progress | None = None) -> None:
        """Ask the shards that have changed, which also brings them up to date."""
        if stale := [shard for shard in self.shards if shard not in self._surveys]:
            self._surveys |= zip(stale, self.each(Shard.survey, progress, stale), strict=True)

    def require_reachable(self) -> None:
        """Raise before a change is committed that the cluster could not apply now."""
        self.workers.threads()
        self.survey()
        for shard in self.shards:
            shard.catch_up()

    def require_kind(self, templates: Templates) -> None:
        if self.register.shape is not None:
            templates.require_kind(self.register.shape, self.register.encoder)

    @property
    def infos(self) -> list[Info]:
        self.survey()
        return [self._surveys[shard].info for shard in self.shards]

    @property
    def size(self) -> int:
        return sum(info.templates for info in self.infos)

    @property
    def model(self) -> Gallery:
        """A small gallery with the same sample, and so the same thresholds, as the whole."""
        if self._model is None:
            self.survey()
            model = Gallery()
            for shard in self.shards:
                if (sample := self._surveys[shard].sample) is not None:
                    model.add([f"{shard.number}/{at}" for at in range(len(sample))], sample)
            self._model = model
        return self._model

    def shifted(self, request: Request, probes: Templates | None = None) -> Request:
        """`request` with the shift range settled, since one shard's default may be narrower."""
        ranges = (self.register.max_shift, None if probes is None else probes.max_shift)
        widest = max((value for value in ranges if value is not None), default=None)
        return request._replace(max_shift=widest) if request.max_shift is None else request

    def limit(self, request: Request, comparisons: float | None = None) -> float:
        """The threshold that applies."""
        fixed = request.fixed(self.register.pinned)
        return self.default_limit(request, comparisons) if fixed is None else fixed

    def default_limit(self, request: Request, comparisons: float | None) -> float:
        return self.model.threshold_for(
            false_identification_rate=request.false_identification_rate,
            false_match_rate=request.false_match_rate,
            comparisons=self.size if comparisons is None else comparisons,
            max_shift=self.shifted(request).max_shift,
        )
