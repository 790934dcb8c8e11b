import csv
import re
import sys

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import irisdex
from irisdex import InputError, reproduce, sources, synthetic
from irisdex.cli import main

SECOND_ENROLMENTS = ["042", "176", "183", "134", "150", "144"]


def run(*arguments):
    return CliRunner().invoke(main, ["reproduce", *map(str, arguments)], catch_exceptions=False)


def table(folder):
    with (folder / "table.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def saved(path, labels, templates):
    irisdex.save(path, templates.replace(names=[f"{c}/L/{i}" for i, c in enumerate(labels)]))
    return path


@pytest.fixture
def without_matplotlib(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    monkeypatch.delitem(sys.modules, "irisdex.reproduce.figures", raising=False)
    monkeypatch.delattr(reproduce, "figures", raising=False)


def test_bloom_tree_writes_the_papers_settings(tmp_path, labelled):
    source = saved(tmp_path / "=mine.npz", *labelled(292, 5, distance=0.03, shape=(20, 128)))
    result = run("bloom-tree", source, "--out", tmp_path / "out")
    assert result.exit_code == 0
    rows = table(tmp_path / "out")
    printed = result.stdout.splitlines()[2]  # with the first rows of the paper's Tables 3 and 2
    assert f"{float(rows[0]['ir']):.1f} / 97.3 / 97.7" in printed
    assert printed.endswith(f"{float(rows[0]['pr_impostor']):.1f} / 37.4 / 33.5")
    assert ",".join(rows[0]) == "features,w,h,leaves,ir,fmr,pr_genuine,pr_impostor"
    assert len({(row["w"], row["h"], row["leaves"]) for row in rows}) == len(rows) == 27
    assert (rows[0]["features"], rows[0]["w"], rows[0]["leaves"]) == ("mine", "8", "64")
    assert float(rows[0]["ir"]) > 90
    assert 12 + 3 * 2 <= float(rows[0]["pr_genuine"]) <= 4 * 12
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        *("table.csv", "baseline.csv", "variants.csv", "fill.csv", "figure-5-fill.png")
    }


def test_incremental_writes_table_1_and_the_figures(tmp_path, labelled):
    labels, templates = labelled(40, 3, distance=0.4, shape=(10, 200))
    source = saved(tmp_path / "set.npz", labels, templates)
    assert run("incremental", source, "--out", tmp_path).exit_code == 0
    rows = table(tmp_path)
    assert ",".join(rows[0]) == "features,matching,shifts,bits,rr1"
    assert {row["matching"] for row in rows} == {
        *("original", "random", "sorted", "incremental", "improved")
    }
    assert [row["shifts"] for row in rows if row["matching"] == "improved"] == ["0", "7"]

    plain, probes = templates.without_masks(), [i for i in range(30, 120) if i % 3]
    for shifts in 0, 7:
        scores = irisdex.compare(plain[probes], plain[30::3], shifts).scores
        last = [r for r in rows if (r["matching"], r["shifts"]) == ("original", str(shifts))][-1]
        expected = 100 * np.mean(scores.argmin(1) + 10 == labels[probes])
        assert (float(last["bits"]), float(last["rr1"])) == pytest.approx((100, expected), abs=1e-3)
    figures = list(tmp_path.glob("*.png"))
    assert len(figures) == 6
    for path in figures:
        with Image.open(path) as image:
            assert np.asarray(image.convert("L")).std() > 10


def test_images_get_both_features_and_tables_need_no_plot_extra(tmp_path, without_matplotlib):
    for eye, capture in np.ndindex(12, 2):
        folder = tmp_path / "eyes" / f"{eye:02}" / "L"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(synthetic.eye_image(eye, capture)).save(folder / f"{capture}.png")
    (folder / "broken.png").write_bytes(b"")
    result = run("incremental", tmp_path / "eyes", "--out", tmp_path / "out", "--jobs", 1)
    assert result.exit_code == 1
    assert result.stderr.count("broken.png") == 1
    assert "'plot' extra" in result.stderr
    assert {row["features"] for row in table(tmp_path / "out")} == {"log-gabor", "wavelet"}
    ends = re.findall(r"incremental +7 +end .* / +(\S+) .* / (\S+)\n", result.stdout)
    assert ends == [("5.0", "97.2"), ("4.9", "99.1")]  # as in the paper's Table I


def test_rows_that_are_always_masked_change_nothing(labelled, noise):
    labels, templates = labelled(14, 3, distance=0.3, shape=(10, 200))
    padded = irisdex.Templates(
        np.concatenate([templates.codes, noise(42, (3, 200)).codes], axis=1),
        np.pad(templates.masks, [(0, 0), (0, 3), (0, 0)]),
    )
    tables = [reproduce.study_incremental(labels, each).table for each in (templates, padded)]
    assert tables[0] == tables[1]


@pytest.mark.parametrize(
    ("paper", "eyes", "captures", "need"),
    [
        ("bloom-tree", 20, 5, "needs 289 classes"),
        ("bloom-tree", 289, 5, "at least 12 rows"),
        ("incremental", 11, 2, "needs 12 classes"),
        ("incremental", 30, 1, "a class of 2 or more"),
    ],
)
def test_too_little_data_says_what_is_needed(tmp_path, labelled, paper, eyes, captures, need):
    source = saved(tmp_path / "set.npz", *labelled(eyes, captures, shape=(4, 64)))
    result = run(paper, source, "--out", tmp_path / "out")
    assert (result.exit_code, need in result.stderr) == (2, True)
    assert not (tmp_path / "out").exists()


def test_studies_refuse_no_templates():
    for study in reproduce.study_bloom_tree, reproduce.study_incremental:
        with pytest.raises(InputError, match="found 0"):
            study([], synthetic.codes(0))


def test_a_study_that_would_take_days_is_refused():
    templates = irisdex.Templates(np.zeros((40_000, 1, 8), bool))
    with pytest.raises(InputError, match="at most 268,435,456 pairs"):
        reproduce.study_incremental(np.arange(40_000) // 2, templates)


def test_the_tree_agrees_with_an_independent_implementation(data):
    labelled = sources.read_labelled(data / "codes" / "iitd-lg.npz", leave_out=SECOND_ENROLMENTS)
    study = reproduce.study_bloom_tree(labelled.classes, labelled.templates)
    rows = {(row["w"], row["h"], row["leaves"]): list(row.values())[3:] for row in study.table}
    for setting, expected in {
        (8, 10, 64): (98.6, 1.9, 40.8, 36.6),
        (8, 10, 256): (97.5, 0.5, 15.9, 12.9),
        (16, 10, 64): (98.5, 1.6, 40.3, 36.1),
        (16, 10, 256): (95.6, 0.3, 15.9, 13.0),
        (32, 12, 256): (97.3, 0.0, 16.0, 13.4),
    }.items():
        assert rows[setting] == pytest.approx(expected, abs=0.06)


def test_improved_rows_keep_the_rate_on_a_fortieth_of_the_bits(data):
    labelled = sources.read_labelled(data / "codes" / "casia-interval-dw.npz")
    study = reproduce.study_incremental(labelled.classes, labelled.templates)
    last = {(row["matching"], row["shifts"]): row for row in study.table}
    assert last["original", 7]["rr1"] == pytest.approx(97.9, abs=0.06)  # independently measured
    for shifts in 0, 7:
        assert last["improved", shifts]["rr1"] >= last["original", shifts]["rr1"] - 0.3
        assert last["improved", shifts]["bits"] <= 2.5


def test_the_hamming_baseline_agrees_with_numpy(labelled):
    labels, templates = labelled(340, 5, distance=0.3, shape=(12, 64))
    signs = np.where(templates.codes, 1, -1).astype(np.float32).reshape(340, 5, 12, 64)

    def distances(probes, references):
        rolled = (np.roll(probes, shift, -1).reshape(-1, 768) for shift in range(-8, 9))
        agreement = np.max([each @ references.reshape(-1, 768).T for each in rolled], axis=0)
        return (768 - agreement.astype(float)) / 2 / 768

    eye = np.arange(32).repeat(5)
    trained = distances(signs[-32:], signs[-32:])[eye[:, None] != eye].min()
    genuine = distances(signs[:256, 1:], signs[:256, 0])
    impostors = distances(signs[256:-32], signs[:256, 0]).min(1)
    right = genuine.argmin(1) == np.arange(256).repeat(4)
    rows = reproduce.study_bloom_tree(labels, templates).baseline
    assert [row["choice"] for row in rows] == ["trained", "paper-fmr"]
    for row, threshold in zip(rows, (trained, np.sort(impostors)[2]), strict=True):
        found, accepted = right & (genuine.min(1) < threshold), impostors < threshold
        expected = threshold, 100 * found.mean(), 100 * accepted.mean()
        assert (row["threshold"], row["ir"], row["fmr"]) == pytest.approx(expected, abs=1e-3)
    assert 0 < rows[1]["fmr"] <= 0.875
