"""The speed of search, through Gallery.identify on one thread, beside NumKong in the same run.

    python bench/search.py headline|exact|latency|crossover|limits [SOURCE]

A SOURCE is a labelled folder or template set: by default USIT's codes of IITD in IRISDEX_DATA, or
generated codes without it. Needs the `bench` extra. The exit status is 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from common import seconds
from search_setup import NumKong, Population, Targets, default_source, packed_codes

import irisdex
from irisdex import Gallery, _core

ROUNDS = 3


@contextmanager
def forced(kernel):
    before = irisdex.kernel()
    _core.use_kernel(kernel)
    yield
    _core.use_kernel(before)


def latencies(gallery, probes, **options):
    return np.array([seconds(gallery.identify, probe, threads=1, **options) for probe in probes])


def single_rate(gallery, probes, kernel=None, **options):
    with forced(kernel or irisdex.kernel()):
        return gallery.slots / latencies(gallery, probes, **options).mean()


def batch_rate(gallery, probes, threads):
    return gallery.slots * len(probes) / seconds(gallery.identify, probes, threads=threads)


def in_turns(runs):
    """Each run's best rate. They take turns, so that a busy spell slows all alike."""
    rates = [{name: run() for name, run in runs.items()} for _ in range(ROUNDS)]
    return {name: max(turn[name] for turn in rates) for name in runs}


def against_numkong(targets, rates, least):
    for name, rate in rates.items():
        ratio, note = rate / rates["NumKong"], f"{rate / 1e6:.2f} million templates a second"
        targets.show(name, ratio, least.get(name), note=note)


def has_avx2():
    return irisdex.kernel() in ("avx2", "avx512")


def headline(source, targets):
    population = Population.of(source)
    gallery, probes = population.gallery(1_000_000), population.probes[:256]
    print(f"a million templates, kernel {irisdex.kernel()}, threshold {gallery.threshold:.3f}")
    runs = {
        "NumKong": NumKong(packed_codes(population, 200_000), probes[0]).rate,
        "one probe": lambda: single_rate(gallery, probes[:100]),
        "batch of 256": lambda: batch_rate(gallery, probes, 1),
        "batch of 256, two threads": lambda: batch_rate(gallery, probes, 2),
        "one probe, threshold 0.32": lambda: single_rate(gallery, probes[:50], threshold=0.32),
        "one probe, threshold 0.28": lambda: single_rate(gallery, probes[:50], threshold=0.28),
    }
    if has_avx2():
        runs["one probe, AVX2"] = lambda: single_rate(gallery, probes[:20], "avx2")
    rates = in_turns(runs)
    against_numkong(targets, rates, {"one probe": 40, "batch of 256": 60, "one probe, AVX2": 10})
    targets.show(
        "two threads over one", rates["batch of 256, two threads"] / rates["batch of 256"], 1.8
    )
    targets.show("bits compared", 100 * gallery.identify(probes).work, unit="%")


def exact(source, targets):
    import faiss

    size, masked, plain = 200_000, Population.of(source), Population.of(source, masks=False)
    codes, probe = packed_codes(plain, size), plain.probes[0]
    numkong, flat = NumKong(codes, probe), faiss.IndexBinaryFlat(8 * codes.shape[1])
    faiss.omp_set_num_threads(1)
    flat.add(codes)
    runs = {
        "NumKong": numkong.rate,
        "FAISS flat": lambda: size / seconds(flat.search, numkong.arguments[0], 10),
    }
    for name, population in (("no masks", plain), ("masks", masked)):
        searched = population.gallery(size), population.probes[:2]
        runs[name] = lambda s=searched: single_rate(*s, method="exact")
        if has_avx2():
            runs[f"{name}, AVX2"] = lambda s=searched: single_rate(*s, "avx2", method="exact")
    against_numkong(targets, in_turns(runs), {"no masks": 1.5, "masks": 0.9})


def latency(source, _):
    population, gallery = Population.of(source), Gallery()
    print(f"{'templates':>10}{'threshold':>11}{'median ms':>11}{'99% ms':>9}")
    for size in (1_000, 100_000, 1_000_000, 5_000_000):
        threshold = population.grow(gallery, size).threshold
        median, slow = 1e3 * np.percentile(latencies(gallery, population.probes[:300]), [50, 99])
        print(f"{size:10,}{threshold:11.3f}{median:11.2f}{slow:9.2f}", flush=True)


def crossover(source, targets):
    """The default search's time over the exact one's, where the two are closest."""
    population, gallery = Population.of(source), Gallery()
    for size in (3, 100, 500, 700, 1_000, 2_000, 10_000, 50_000):
        population.grow(gallery, size)
        probes, ratios = population.probes[: 20 if size < 10_000 else 5], {}
        for threshold in (None, 0.38, 0.40, 0.42, 0.45, 0.49, 1):
            times = [
                [
                    latencies(gallery, probes, threshold=threshold, method=m)
                    for m in ("auto", "exact")
                ]
                for _ in range(ROUNDS if size > 2_000 else 15)
            ]
            auto, full = np.min(times, axis=0).sum(axis=1)
            ratios[threshold] = auto / full
        note = f"{ratios[None]:.2f} at the default threshold"
        worst = max(ratios, key=ratios.get)
        targets.show(f"{size:,}, worst threshold {worst}", ratios[worst], most=1.05, note=note)


def limits(source, targets):
    """Shares of what one AVX-512 core can do, as bench/limits.c measures it."""
    with tempfile.TemporaryDirectory() as folder:
        program, code = Path(folder, "limits"), Path(__file__).with_name("limits.c")
        subprocess.run(["cc", "-O2", "-mavx512f", code, "-o", program], check=True)
        bandwidth, operations = map(float, subprocess.check_output([program]).split())
    print(f"{bandwidth / 1e9:.1f} GB/s, {operations / 1e9:.1f} billion operations a second")
    population = Population.of(source)
    gallery, probes = population.gallery(1_000_000), population.probes[:128]
    rates = in_turns(
        {
            "single": lambda: single_rate(gallery, probes[:50]),
            "batch": lambda: batch_rate(gallery, probes, 1),
            "exact": lambda: single_rate(gallery, probes[:1], method="exact"),
        }
    )
    vectors = (2 * probes.max_shift + 1) * np.prod(probes.shape) / 512
    compared = gallery.identify(probes).work * vectors
    # A search streams at most 1,088 planes. A vote takes 2 operations, a masked comparison 6.
    for name, share in (
        ("one probe: bandwidth, at most", rates["single"] * 1088 / 8 / bandwidth),
        ("batch: operations, at least", rates["batch"] * 2 * compared / operations),
        ("exact: operations", rates["exact"] * 6 * vectors / operations),
    ):
        targets.show(name, 100 * share, unit="%")


def main():
    benches = {run.__name__: run for run in (headline, exact, latency, crossover, limits)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("bench", choices=benches)
    parser.add_argument("source", nargs="?", default=default_source())
    arguments, targets = parser.parse_args(), Targets()
    benches[arguments.bench](arguments.source, targets)
    return not targets.met


if __name__ == "__main__":
    sys.exit(main())
