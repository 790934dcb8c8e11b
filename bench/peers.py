"""Speed against recall beside FAISS, USearch and NumKong: a million templates, one thread.

    python bench/peers.py FOLDER [SOURCE] [--chart docs/images/peers.svg] [--build-only]

FOLDER keeps the peers' indexes of this SOURCE, which take minutes to build. Recall is the share of
the members whom the exact search finds. The peers know neither masks nor shifts: they get the rows
that hold iris, and each shift as a query, and score if the mate is among the ten nearest at any.
Needs the `bench` and `plot` extras.
"""

import argparse
from pathlib import Path

import faiss
import numpy as np
from common import seconds
from search_setup import (
    MILLION,
    Labelled,
    NumKong,
    Population,
    add_source_arguments,
    packed_codes,
    rolled,
)
from usearch.index import Index, MetricKind, search

SIZE, PROBES, NEAREST, TIMED = MILLION, 200, 10, 5


def kept_faiss(path, make, codes):
    if not path.exists():
        index = make(8 * codes.shape[1])
        index.train(codes[:: max(len(codes) // 50_000, 1)])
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
        folder / "ivf", lambda bits: faiss.index_binary_factory(bits, "BIVF1024"), codes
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

    efforts = (10, 32, 128, 512)
    return [
        ("FAISS flat", "", by_faiss(flat)),
        ("USearch exact", "", exact_by_usearch),
        *(("FAISS HNSW", *tuned(graph.hnsw, "efSearch", n, by_faiss(graph))) for n in efforts),
        *(("FAISS IVF", *tuned(cells, "nprobe", n, by_faiss(cells))) for n in (1, 4, 16, 64)),
        *(("USearch HNSW", *tuned(other, "expansion_search", n, by_usearch)) for n in efforts),
    ]


def measure(population, codes, searches):
    """Yield (peer, setting, templates a second, recall in percent)."""
    gallery = population.gallery(SIZE)
    returning = population.probes.only(population.is_member).only(slice(PROBES))
    probes = returning.templates

    def finds(searched, **options):
        answers = zip(searched.identify(probes, **options), returning.people, strict=True)
        return np.array([any(match.id == person for match in row) for row, person in answers])

    # An exact search's matches do not depend on the distractors.
    members = population.gallery(len(population.members.people))
    due = finds(members, method="exact", model=gallery.model(), comparisons=SIZE)
    for method, name in (("auto", "irisdex"), ("exact", "irisdex exact")):
        timed = probes[: TIMED if method == "exact" else PROBES]
        taken = [seconds(gallery.identify, p, method=method, threads=1) for p in timed]
        recall = 100 if method == "exact" else 100 * finds(gallery)[due].mean()
        yield name, "", SIZE / np.mean(taken), recall

    mates = [population.members.eyes.tolist().index(eye) for eye in returning.eyes[due]]
    queries = [rolled(population.iris_rows(probe)) for probe in probes[due]]
    numkong = NumKong(codes, population.iris_rows(probes[0]))

    def recall_of(nearest):
        found = (mate in nearest(query) for mate, query in zip(mates, queries, strict=True))
        return 100 * np.mean(list(found))

    # The exhaustive searches all find the same, so the quickest gives their recall.
    exhaustive = recall_of(lambda query: numkong.nearest(query, NEAREST))
    yield "NumKong", "", np.mean([numkong.rate() for _ in range(TIMED)]), exhaustive
    for name, setting, nearest in searches:
        timed = queries[: 10 * TIMED if setting else TIMED]
        taken = np.mean([seconds(nearest, query) for query in timed])
        yield name, setting, SIZE / taken, recall_of(nearest) if setting else exhaustive


def draw(rows, path):
    import matplotlib.pyplot as plt

    plt.rcParams.update({"svg.fonttype": "none", "font.size": 10})
    figure, axes = plt.subplots(figsize=(7.5, 4), layout="constrained")
    for name, marker in zip(dict.fromkeys(row[0] for row in rows), "*PoDs^vX", strict=True):
        rates, recalls = np.array([row[2:] for row in rows if row[0] == name]).T
        size = 16 if name == "irisdex" else 6
        axes.plot(recalls, rates / 1e6, marker=marker, markersize=size, label=name)
    axes.set(yscale="log", xlabel="Recall (%)", ylabel="Million templates a second")
    axes.set_title(f"{SIZE:,} templates, one probe, one thread")
    axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    add_source_arguments(parser)
    parser.add_argument("--chart", type=Path)
    parser.add_argument("--build-only", action="store_true")
    arguments = parser.parse_args()
    population = Population.of(Labelled.of(arguments.source, arguments.cache))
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
