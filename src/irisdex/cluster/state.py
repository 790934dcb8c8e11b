"""What a client knows of one committed state of a sharded gallery."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

from irisdex.cluster.register import Register
from irisdex.cluster.shard import Shard, Survey
from irisdex.cluster.workers import Task, Workers
from irisdex.errors import GalleryError
from irisdex.gallery import Gallery
from irisdex.gallery.request import Progress, require_encoder
from irisdex.impostors import ImpostorModel, sample_of
from irisdex.templates import Templates

_T = TypeVar("_T")


class State:
    """The register, and the shards' sizes and samples, which are fetched once for each change."""

    def __init__(
        self, folder: Path, register: Register, workers: Workers, timeout: float, salvage: bool
    ) -> None:
        self.register, self.workers = register, workers
        self.folder, self._timeout, self._salvage = folder, timeout, salvage
        self.shards = Shard.all_of(folder, register, timeout, salvage)
        self._surveys: dict[Shard, Survey] = {}
        self._samples: dict[Shard, Templates | None] = {}

    def refreshed(self) -> State:
        """The present state, with what still holds of this one."""
        register = Register.read(self.folder, self._salvage)
        if register == self.register:
            return self
        if register.identity != self.register.identity:
            raise GalleryError(f"{self.folder}: was replaced by another gallery: open it again")
        state = State(self.folder, register, self.workers, self._timeout, self._salvage)
        state._surveys = {s: self._surveys[s] for s in state.shards if s in self._surveys}
        state._samples = {s: self._samples[s] for s in state.shards if s in self._samples}
        return state

    # Reaching the shards

    def home(self, id: str) -> Shard:
        [number] = self.register.group([id])
        return self.shards[number]

    def divide(self, ids: Sequence[str]) -> dict[Shard, list[str]]:
        """The shards of `ids`, with the ids of each."""
        groups = sorted(self.register.group(ids).items())
        return {self.shards[number]: [ids[at] for at in own] for number, own in groups}

    def look_up(
        self, ids: Sequence[str], call: Callable[[Gallery, list[str]], dict[str, _T]]
    ) -> dict[str, _T]:
        """`call` of each shard with its part of `ids`, read straight from the storage."""
        found: dict[str, _T] = {}
        for shard, own in self.divide(ids).items():
            with shard.open() as gallery:
                found |= call(gallery, own)
        return found

    def shards_in(self, folder: Path, register: Register) -> list[Shard]:
        """Those of a copy that is being made."""
        return Shard.all_of(folder, register, self._timeout)

    def run(
        self, tasks: Sequence[Task], progress: Progress | None, brief: bool = False
    ) -> list[Any]:
        """The results of `tasks`, in order."""
        results = {}
        for at, result in (self.workers.run_brief if brief else self.workers.run)(tasks):
            results[at] = result
            if progress:
                progress(len(results), len(tasks))
        return [results[at] for at in range(len(tasks))]

    def each(self, call: Callable[[Shard], _T], progress: Progress | None = None) -> list[_T]:
        """`call` of every shard, on its worker."""
        return self.run([Task(s.number, partial(call, s)) for s in self.shards], progress)

    def survey(self, progress: Progress | None = None, brief: bool = True) -> list[Survey]:
        """Ask the shards that have changed, which also brings them up to date."""
        return self._remembered(Shard.survey, self._surveys, progress, brief)

    def _remembered(
        self,
        call: Callable[[Shard], _T],
        known: dict[Shard, _T],
        progress: Progress | None,
        brief: bool,
    ) -> list[_T]:
        if stale := [shard for shard in self.shards if shard not in known]:
            tasks = [Task(shard.number, partial(call, shard)) for shard in stale]
            known.update(zip(stale, self.run(tasks, progress, brief), strict=True))
        return [known[shard] for shard in self.shards]

    def require_reachable(self) -> None:
        """Raise before a change is committed that the cluster could not apply now."""
        self.workers.threads()
        self.survey()
        for shard in self.shards:
            shard.catch_up()

    def require_kind(self, templates: Templates) -> None:
        if self.register.shape is not None:
            require_encoder(templates, self.register.shape, self.register.encoder)

    # The whole gallery's figures

    @cached_property
    def size(self) -> int:
        return sum(survey.templates for survey in self.survey())

    @cached_property
    def max_shift(self) -> int | None:
        known = [survey for survey in self.survey() if survey.max_shift is not None]
        in_use = [survey for survey in known if survey.templates] or known
        return max((survey.max_shift or 0 for survey in in_use), default=None)

    @cached_property
    def sample(self) -> Templates | None:
        """A gallery's sample is among the samples of its parts."""
        parts = self._remembered(Shard.sample, self._samples, None, brief=True)
        samples = [part for part in parts if part is not None]
        return sample_of(Templates.concatenate(samples)) if samples else None

    @cached_property
    def model(self) -> ImpostorModel:
        if self.sample is not None:
            return ImpostorModel.fit(self.sample)
        with self.any_shard().open() as gallery:
            return gallery.model()

    def shift_range(self, given: int | None) -> int | None:
        return self.max_shift if given is None else given

    def any_shard(self) -> Shard:
        """One that knows the templates' shape, if any does."""
        pairs = zip(self.shards, self.survey(), strict=True)
        return next((s for s, survey in pairs if survey.max_shift is not None), self.shards[0])
