"""How a sharded gallery's searches scale from one worker to two, on this machine.

    python bench/cluster.py build FOLDER     # 5.6 GB for the default 2,000,000 templates
    python bench/cluster.py run FOLDER

Distractors are spliced from the real codes in IRISDEX_DATA, or generated if that is unset. The
exit status of `run` is 1 if two workers reach less than 1.7 times one.
"""

import os
import statistics
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import click
from distributed import Client, LocalCluster

import irisdex
from irisdex import synthetic
from irisdex.cluster import ShardedGallery

TARGET = 1.7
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


def real_codes():
    """Donors, people to enrol, and probes of those people and of strangers."""
    if data := os.environ.get("IRISDEX_DATA"):
        codes = irisdex.load(Path(data, "codes", "iitd-lg.npz"))
        others = codes[len(codes) // 2 + 10 :]
        return codes[: len(codes) // 2], others[::10], others[1::2][:256]
    codes = synthetic.codes(2048)
    return codes[:1024], codes[1024:1280], synthetic.recapture(codes[1152:1408])


@click.group(help=__doc__)
def main():
    pass


@main.command()
@click.argument("folder")
@click.option("--templates", default=2_000_000)
def build(folder, templates):
    donors, members, _ = real_codes()
    with cluster(2) as client:
        gallery = ShardedGallery.create(folder, shards=2, client=client)
        gallery.add(members.names or [f"member {at}" for at in range(len(members))], members)
        for start in range(len(members), templates, 100_000):
            batch = synthetic.splice(donors, min(100_000, templates - start), seed=start)
            gallery.enroll([str(start + at) for at in range(len(batch))], batch)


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
def run(folder, repeats):
    *_, probes = real_codes()
    rates = {}
    print("| Workers | Batch, million comparisons a second | Client and scheduler | One probe |")
    print("| --- | --- | --- | --- |")
    with cluster(2) as client:
        gallery = ShardedGallery.open(folder, client=client)
        for workers in (2, 1):
            client.cluster.scale(workers)
            while len(client.nthreads()) != workers:
                time.sleep(0.05)
            seconds, share = measure(gallery, probes, repeats)
            latency, _ = measure(gallery, probes[0], 7 * repeats)
            rates[workers] = len(probes) * gallery.info().templates / seconds
            print(
                f"| {workers} | {rates[workers] / 1e6:,.0f} | {share:.1%} of a core "
                f"| {latency * 1e3:.1f} ms |"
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


if __name__ == "__main__":
    main()
