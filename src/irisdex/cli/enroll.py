"""irisdex enroll"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click
import numpy as np
from numpy.typing import NDArray

from irisdex import sources
from irisdex.cli import cluster, console, places
from irisdex.cli.console import counted
from irisdex.cli.options import find, search_options, source_options, sources_argument
from irisdex.cli.output import Output, output_options
from irisdex.errors import InputError
from irisdex.gallery import check_ids
from irisdex.sources import Entry, Failure, Samples

if TYPE_CHECKING:
    from irisdex.cli.places import AnyGallery
    from irisdex.gallery import Refusal

_FILES_A_COMMIT = 1024
_COLUMNS = ("source", "id", "eye", "error")


@click.command()
@places.gallery_argument()
@sources_argument
@click.option("--dry-run", is_flag=True, help="Show the id that each file would get, and stop.")
@click.option(
    "--check-duplicates",
    is_flag=True,
    help="Report and leave out people who match another id, enrolled or in this run.",
)
@click.option(
    "--allow-mismatch",
    is_flag=True,
    help="Add captures to a person even if they do not match that person's others.",
)
@click.option(
    "--trust-layout",
    is_flag=True,
    help="Take the ids that folders give, even if the source seems a folder too high or too low.",
)
@cluster.new_shards_option
@cluster.shared_sources_option
@source_options()
@search_options("threshold", "max_shift", "threads")
@output_options()
def command(
    place: places.Place,
    paths: tuple[str, ...],
    dry_run: bool,
    check_duplicates: bool,
    allow_mismatch: bool,
    trust_layout: bool,
    options: sources.Options,
    search: dict[str, Any],
    output: Output,
) -> None:
    """Add the people in each SOURCE to GALLERY, which is created if needed.

    A person's id is the first folder below a SOURCE folder (in a template set, the first part of
    the name), else the file's name without its extension. A second level named L, R, left or
    right gives the eye. Running an interrupted enrolment again finishes it.
    """
    found = find(paths, options, skip=[place.path])
    output.begin(_COLUMNS)
    run = _Run(place, output, search | {"check_duplicates": check_duplicates}, allow_mismatch)
    if dry_run:
        run.preview(found, options)
    guard = None
    try:
        if not trust_layout and options.pattern is None:
            sources.check_names(found)
            guard = sources.LayoutGuard(found, duplicates_expected=check_duplicates)
        if not dry_run:
            run.enroll(found, options, guard)
    except sources.LayoutError as error:
        raise InputError(_or_give(str(error), "--trust-layout")) from error
    run.tally.exit()


class _Run:
    def __init__(
        self, place: places.Place, output: Output, checks: dict[str, Any], allow_mismatch: bool
    ) -> None:
        self.tally = console.Tally()
        self._place, self._output = place, output
        self._checks, self._allow_mismatch = checks, allow_mismatch
        self._gallery: AnyGallery | None = None
        self._stored = 0
        self._earlier: list[NDArray[np.int64]] = []  # hashes of the ids in a set's earlier batches

    def preview(self, found: Sequence[Entry | Failure], options: sources.Options) -> None:
        people = set()
        for row in sources.preview(found, options):
            if isinstance(row, Failure):
                self._fail([row])
                continue
            self.tally.done += 1
            people.add(row.id)
            record = {"source": row.path, "id": row.id, "eye": row.eye, "error": None}
            self._output.result(record, f"{row.path}: {row.id} {row.eye or ''}".rstrip())
        self._output.summary(
            f"Would enrol {counted(self.tally.done, 'input')} as "
            f"{counted(len(people), 'person', 'people')}. Nothing was changed."
        )

    def enroll(
        self,
        found: Sequence[Entry | Failure],
        options: sources.Options,
        guard: sources.LayoutGuard | None,
    ) -> None:
        if self._place.exists():
            self._gallery = self._place.open()
        for part in sources.rounds(found):
            self._earlier.clear()
            outcomes = places.read(part, options, self._gallery)
            for batch in sources.batched(outcomes, _FILES_A_COMMIT, whole_people=True):
                self._fail(batch.failures)
                if batch.samples and (samples := self._screened(batch.samples, guard)):
                    self._store(samples)
        if self._gallery is None:
            self._output.summary("Nobody was enrolled.")
            return
        repeated, failed = self.tally.done - self._stored, self.tally.failed
        self._output.summary(
            f"Enrolled {counted(self._stored, 'template')}"
            + f", {repeated:,} already there" * bool(repeated)
            + f", {counted(failed, 'input')} left out" * bool(failed)
            + f". The gallery holds {counted(len(self._gallery), 'person', 'people')}."
        )

    def _screened(self, samples: Samples, guard: sources.LayoutGuard | None) -> Samples:
        """Without those whose id no gallery takes, or is not one person."""
        causes = _bad_ids(samples.ids)
        if guard is not None:
            left_out, doubts = guard.screen(samples)
            causes |= {person: _or_give(why, "--trust-layout") for person, why in left_out.items()}
            for doubt in doubts:
                console.complain(f"warning: {doubt}")
        if not causes:
            return samples
        ids = list(enumerate(samples.ids))
        self._fail(samples.failure(at, causes[person]) for at, person in ids if person in causes)
        return samples.take([at for at, person in ids if person not in causes])

    def _store(self, samples: Samples) -> None:
        if self._gallery is None:
            self._gallery = self._place.create()
        refused = self._add(self._gallery, samples, self._allow_mismatch)
        if samples.in_set:
            refused = self._continue_set(self._gallery, samples, refused)
        self.tally.done += len(samples) - len(refused)
        self._fail(samples.failure(at, _cause(refusal)) for at, refusal in sorted(refused.items()))
        if not self._output.for_people:
            for at, row in enumerate(
                zip(samples.origins, samples.ids, samples.templates.eyes, strict=True)
            ):
                if at not in refused:
                    self._output.result(dict(zip(_COLUMNS, (*row, None), strict=True)))

    def _add(
        self, gallery: AnyGallery, samples: Samples, allow_mismatch: bool
    ) -> dict[int, Refusal]:
        with console.progress("Checking") as progress:
            enrolment = gallery.enroll(
                samples.ids,
                samples.templates,
                allow_mismatch=allow_mismatch,
                progress=progress,
                **self._checks,
            )
        self._stored += enrolment.stored
        return {refusal.position: refusal for refusal in enrolment.refused}

    def _continue_set(
        self, gallery: AnyGallery, samples: Samples, refused: dict[int, Refusal]
    ) -> dict[int, Refusal]:
        """A set is one run, so where its batches happen to end must not cause a mismatch."""
        hashes = np.fromiter(map(hash, samples.ids), np.int64, len(samples))
        accepted = np.delete(hashes, list(refused))
        doubted = [at for at, refusal in refused.items() if refusal.kind == "mismatch"]
        seen: Counter[int] = Counter()
        for part in self._earlier if doubted else ():
            seen.update(part[np.isin(part, hashes[doubted])].tolist())
        seen.update(accepted[np.isin(accepted, list(seen))].tolist())
        own = [at for at in doubted if seen[hashes[at]] >= len(gallery.captures(samples.ids[at]))]
        if own:
            again = self._add(gallery, samples.take(own), allow_mismatch=True)
            refused = {at: refused[at] for at in refused.keys() - own}
            refused |= {own[at]: refusal for at, refusal in again.items()}
        self._earlier.append(np.delete(hashes, list(refused)))
        return refused

    def _fail(self, failures: Iterable[Failure]) -> None:
        for failure in failures:
            self.tally.fail([failure])
            row = (failure.origin, failure.id, failure.eye, failure.cause)
            self._output.result(dict(zip(_COLUMNS, row, strict=True)))


def _or_give(cause: str, option: str) -> str:
    return f"{cause}; if this is right, give {option}"


def _cause(refusal: Refusal) -> str:
    mismatch = refusal.kind == "mismatch"
    return _or_give(refusal.reason, "--allow-mismatch") if mismatch else refusal.reason


def _bad_ids(ids: Sequence[str]) -> dict[str, str]:
    try:
        check_ids(ids)
    except InputError as error:
        if len(ids) == 1:
            return {ids[0]: str(error)}
        return _bad_ids(ids[: len(ids) // 2]) | _bad_ids(ids[len(ids) // 2 :])
    return {}
