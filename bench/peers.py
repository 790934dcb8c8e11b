"""Speed against recall beside FAISS, USearch and NumKong: 100,000 templates, one thread.

    python bench/peers.py FOLDER [SOURCE] [--chart docs/images/peers.svg] [--build-only]

FOLDER keeps the peers' indexes of this SOURCE, which take minutes to build. Recall is the share of
the exact search's genuine matches. The peers know neither masks nor shifts: they get the codes
alone and each shift as a query, and score if the mate is among the ten nearest at any shift.
Needs the `bench` and `plot` extras.
"""

import argparse
from pathlib import Path

import faiss
import numpy as np
from common import seconds
from search_setup import NumKong, Population, default_source, packed_codes, rolled
from usearch.index import Index, MetricKind, search

SIZE, PROBES, NEAREST, TIMED = 100_000, 400, 10, 20


def kept_faiss(path, make, codes):
    if not path.exists():
        index = make(8 * codes.shape[1])
        index.train(codes[::8])
        index.add(codes)
        faiss.write_index_binary(index, str(path))
    return faiss.read_index_binary(str(path))


def kept_usearch(path, codes):
    if not path.exists():
        index = Index(ndim=8 * codes.shape[1], metric="hamming", dtype="b1")
        index.add(np.arange(len(codes)), codes)
        index.save(path)
    return Index.restore(path)


def peer_searches(folder, codes):
    """Build the indexes, and list (peer, setting, a search from queries to nearest positions)."""
    folder.mkdir(parents=True, exist_ok=True)
    flat = faiss.IndexBinaryFlat(8 * codes.shape[1])
    flat.add(codes)
    graph = kept_faiss(folder / "hnsw", lambda bits: faiss.IndexBinaryHNSW(bits, 32), codes)
    cells = kept_faiss(
        folder / "ivf", lambda bits: faiss.index_binary_factory(bits, "BIVF256"), codes
    )
    other = kept_usearch(folder / "usearch", codes)
    faiss.omp_set_num_threads(1)

    def tuned(target, name, value, call):
        def run(queries):
            setattr(target, name, value)
            return call(queries)

        return f"{name} {value}", run

    def by_faiss(index):
        return lambda queries: index.search(queries, NEAREST)[1]

    def by_usearch(queries):
        return other.search(queries, NEAREST, threads=1).keys

    def exact_by_usearch(queries):
        return search(codes, queries, NEAREST, MetricKind.Hamming, exact=True, threads=1).keys

    efforts = (10, 16, 32, 64, 128)
    return [
        ("FAISS flat", "", by_faiss(flat)),
        ("USearch exact", "", exact_by_usearch),
        *(("FAISS HNSW", *tuned(graph.hnsw, "efSearch", n, by_faiss(graph))) for n in efforts),
        *(("FAISS IVF", *tuned(cells, "nprobe", n, by_faiss(cells))) for n in (1, 2, 4, 8, 16)),
        *(("USearch HNSW", *tuned(other, "expansion_search", n, by_usearch)) for n in efforts),
    ]


def measure(population, codes, searches):
    """Yield (peer, setting, templates a second, recall in percent)."""
    gallery, probes = population.gallery(SIZE), population.probes[:PROBES]

    def genuine(method):
        answers = zip(gallery.identify(probes, method=method), population.probe_eyes, strict=False)
        return np.array([any(match.id == eye for match in matches) for matches, eye in answers])

    due = genuine("exact")
    for method, name in (("auto", "irisdex"), ("exact", "irisdex exact")):
        taken = [seconds(gallery.identify, p, method=method, threads=1) for p in probes[:TIMED]]
        yield name, "", SIZE / np.mean(taken), 100 * genuine(method)[due].mean()

    mates = [population.member_eyes.index(eye) for eye in population.probe_eyes[:PROBES][due]]
    queries = [rolled(probe) for probe in probes[due]]
    exhaustive = None  # those searches all find the same, so the first gives their recall
    for name, setting, nearest in searches:
        taken = np.mean([seconds(nearest, query) for query in queries[:TIMED]])
        recall = exhaustive
        if setting or exhaustive is None:
            found = [mate in nearest(query) for mate, query in zip(mates, queries, strict=True)]
            recall = 100 * np.mean(found)
        exhaustive = recall if exhaustive is None else exhaustive
        yield name, setting, SIZE / taken, recall
    numkong = NumKong(codes, probes[0])
    yield "NumKong", "", np.mean([numkong.rate() for _ in range(TIMED)]), exhaustive


def draw(rows, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "font.size": 10})
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    for name, marker in zip(dict.fromkeys(row[0] for row in rows), "*Pss^vDo", strict=True):
        rates, recalls = np.array([row[2:] for row in rows if row[0] == name]).T
        size = 16 if name == "irisdex" else 6
        axes.plot(recalls, rates / 1e6, marker=marker, markersize=size, label=name)
    axes.set(yscale="log", xlabel="Recall (%)", ylabel="Million templates a second")
    axes.set_title(f"{SIZE:,} templates of 20 x 512 bits, 33 shifts, one probe, one thread")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("source", nargs="?", default=default_source())
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--build-only", action="store_true")
    arguments = parser.parse_args()
    population = Population.of(arguments.source)
    codes = packed_codes(population, SIZE)
    searches, rows = peer_searches(arguments.folder, codes), []
    if arguments.build_only:
        return
    for name, setting, rate, recall in measure(population, codes, searches):
        print(f"{name:16}{setting:22}{rate / 1e6:8.2f} million a second{recall:8.2f}%", flush=True)
        rows.append((name, setting, rate, recall))
    if arguments.chart:
        draw(rows, arguments.chart)


if __name__ == "__main__":
    main()
