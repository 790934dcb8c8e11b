"""irisdex encode"""

from __future__ import annotations

from collections.abc import Iterator

import click

from irisdex import formats, sources
from irisdex.cli import cluster, console, places
from irisdex.cli.options import find, set_option, source_options, sources_argument

_FILES_A_BATCH = 1024


@click.command()
@sources_argument
@set_option
@cluster.encoding_scheduler_option
@source_options()
def command(paths: tuple[str, ...], out: str, options: sources.Options) -> None:
    """Encode the images in each SOURCE, or convert its templates, into one template set."""
    places.require_set_path(out)
    found = find(paths, options, skip=[out])
    tally = console.Tally()

    def batches() -> Iterator[formats.SetPart]:
        for batch in sources.batched(places.read(found, options), _FILES_A_BATCH):
            tally.fail(batch.failures)
            if batch.samples:
                tally.done += len(batch.samples)
                yield formats.SetPart(batch.samples.unusual_ids(), batch.samples.templates)
        if not tally.done:
            tally.exit()  # before the set is put in place

    formats.save_batches(out, batches())
    console.say(f"Wrote {console.counted(tally.done, 'template')} to {out}.")
    tally.exit()
