"""How a sharded gallery's searches scale from one worker to two, on this machine.

    python bench/cluster.py build FOLDER     # 6.8 GB for the default 2,000,000 templates
    python bench/cluster.py run FOLDER
    python bench/cluster.py latency          # one probe, beside the shards' own time

The templates are those of bench/search.py: of the images in IRISDEX_DATA, or generated if that is
unset. The exit status of `run` is 1 if two workers reach less than 1.7 times one, and that of
`latency` if the cluster adds more than 5 ms.
"""

import os
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import click
from common import seconds
from distributed import Client, LocalCluster
from search_setup import Labelled, Population

import irisdex
from irisdex.cluster import ShardedGallery

TARGET, MOST_ADDED_SECONDS = 1.7, 0.005
REGISTER, A_DAY = 700_000_000, 1_000_000


@contextmanager
def cluster(workers):
    """The scheduler runs in this process, as does the client."""
    with (
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            memory_limit=0,
        ) as local,
        Client(local) as client,
    ):
        yield client


cache_option = click.option("--cache", type=Path, help="A folder to keep the images' templates in.")


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder")
@click.option("--templates", default=2_000_000)
@cache_option
def build(folder, templates, cache):
    population = Population.of(Labelled.of(None, cache))
    with cluster(2) as client, ShardedGallery.create(folder, shards=2, client=client) as gallery:
        population.grow(gallery, templates)


def measure(gallery, probes, repeats):
    """Median seconds of a search, and the share of a core that client and scheduler took."""
    gallery.identify(probes[:8])
    times, before = [], time.process_time()
    for _ in range(repeats):
        start = time.perf_counter()
        gallery.identify(probes)
        times.append(time.perf_counter() - start)
    return statistics.median(times), (time.process_time() - before) / sum(times)


@main.command()
@click.argument("folder")
@click.option("--repeats", default=3)
@cache_option
def run(folder, repeats, cache):
    probes = Population.of(Labelled.of(None, cache)).probes.templates[:256]
    rates = {}
    print("| Workers | Batch, million comparisons a second | Client and scheduler | One probe |")
    print("| --- | --- | --- | --- |")
    with cluster(2) as client:
        gallery = ShardedGallery.open(folder, client=client)
        for workers in (2, 1):
            gallery.close()  # or its actors would keep the workers
            gallery = ShardedGallery.open(folder, client=client)
            client.cluster.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.05)
            batch, share = measure(gallery, probes, repeats)
            single, _ = measure(gallery, probes[0], 7 * repeats)
            rates[workers] = len(probes) * gallery.info().templates / batch
            print(
                f"| {workers} | {rates[workers] / 1e6:,.0f} | {share:.1%} of a core "
                f"| {single * 1e3:.1f} ms |"
            )
        info = gallery.info()
    gain = rates[2] / rates[1]
    print(
        f"\n{info.templates:,} templates of {info.bytes / info.templates:,.0f} bytes, "
        f"{len(probes)} probes, threshold {info.threshold:.3f}, {os.cpu_count()} cores.\n"
        f"Two workers reach {gain:.2f} x one (target {TARGET}).\n"
        f"Projection: {REGISTER:,} templates and {A_DAY:,} probes a day keep "
        f"{REGISTER * A_DAY / 86_400 / (rates[2] / 2):,.0f} cores busy."
    )
    sys.exit(0 if gain >= TARGET else 1)


@main.command()
@click.option("--templates", default=100_000)
@click.option("--repeats", default=200)
@cache_option
def latency(templates, repeats, cache):
    population = Population.of(Labelled.of(None, cache))
    probes = population.probes.templates
    with tempfile.TemporaryDirectory() as folder, cluster(2) as client:
        with ShardedGallery.create(folder, shards=2, client=client) as gallery:
            population.grow(gallery, templates)
            whole = {"model": gallery.model(), "comparisons": templates, "threads": 1}
        own = 0
        for path in Path(folder, "shards").iterdir():
            with irisdex.Gallery.open(path, read_only=True) as shard:
                own = max(own, median_seconds(shard, probes, repeats, **whole))
        print(f"The slower shard alone: {own * 1e3:.1f} ms")
        added = []
        for direct in (False, True):
            with (
                Client(client.cluster, direct_to_workers=direct, set_as_default=False) as other,
                ShardedGallery.open(folder, client=other) as gallery,
            ):
                added.append(median_seconds(gallery, probes, repeats) - own)
            print(f"The cluster adds {added[-1] * 1e3:.1f} ms with direct_to_workers={direct}")
    sys.exit(0 if max(added) <= MOST_ADDED_SECONDS else 1)


def median_seconds(gallery, probes, repeats, **options):
    times = [seconds(gallery.identify, probes[at % 100], **options) for at in range(repeats + 10)]
    return statistics.median(times[10:])


if __name__ == "__main__":
    main()
