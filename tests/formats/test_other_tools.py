"""Templates of open-iris, Masek and USIT, against each tool's own way of comparing."""

import base64
import csv
import json
from types import SimpleNamespace

import numpy as np
import pytest
import scipy.io
from PIL import Image

import irisdex
from irisdex import synthetic


def bits(shape, seed, share=0.5):
    return np.random.default_rng(seed).random(shape) < share


def native_distance(probe, reference, shifts, axis):
    """The least d/n over rolls of the tool's own arrays, each given as (code, usable)."""
    distances = []
    for shift in shifts:
        code, usable = (np.roll(array, shift, axis) for array in probe)
        distances.append((code != reference[0])[usable & reference[1]].mean())
    return min(distances)


def distance(probe, reference, **options):
    return irisdex.compare(probe, reference, normalise=False, **options).scores[0, 0]


def related(shape, shift, axis):
    """Two noisy captures of one code, the second rolled."""
    code = bits(shape, 0)
    other = np.roll(code, shift, axis) ^ bits(shape, 1, 0.1)
    return (code, bits(shape, 2, 0.8)), (other, bits(shape, 3, 0.8))


def serialised(code, mask):
    text = [base64.b64encode(np.packbits(array)).decode() for array in (code, mask)]
    return {"iris_codes": text[0], "mask_codes": text[1], "iris_code_version": "v0.1"}


@pytest.mark.parametrize("shift", [0, 7, -15, 16])
def test_open_iris_distances(shift):
    pair = related((16, 256, 2, 2), shift, 1)
    wanted = native_distance(*pair, range(-15, 16), 1)
    assert (wanted < 0.2) == (shift != 16)
    assert distance(*(irisdex.load(serialised(*one)) for one in pair)) == pytest.approx(wanted)


def test_every_form_of_an_open_iris_template(tmp_path):
    code, mask = bits((2, 16, 256, 2, 2), 0)
    document = serialised(code, mask)
    per_filter = {
        "iris_codes": [*np.moveaxis(code, 2, 0)],
        "mask_codes": [*np.moveaxis(mask, 2, 0)],
    }
    output = {"error": None, "iris_template": document, "metadata": {"eye_side": "left"}}
    forms = [SimpleNamespace(**per_filter), per_filter, {"iris_codes": code, "mask_codes": mask}]
    forms += [output, [document], document | {"weights": "AAAA"}]
    for number, encoding in enumerate(["utf-8", "utf-8-sig", "utf-16"]):
        forms.append(tmp_path / f"{number}.dat")
        forms[-1].write_text("\r\n" + json.dumps(document, indent=1), encoding)
    for form in forms:
        loaded = irisdex.load(form)
        assert (loaded.shape, loaded.encoder, loaded.max_shift) == ((64, 256), "open-iris/v0.1", 15)
        assert np.array_equal(loaded.codes[0], code.transpose(2, 0, 3, 1).reshape(64, 256))
        assert np.array_equal(loaded.masks[0], mask.transpose(2, 0, 3, 1).reshape(64, 256))
    assert irisdex.load(output).eyes == ("L",)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"iris_template": null, "error": {"message": "no pupil"}}', "no template.*no pupil"),
        ('{"iris_codes": "AAAA", "mask_codes": "AAAA"}', "16,384 bits, got 24"),
        ('{"iris_codes": "A!AA"}', "base64"),
        ('{"iris_codes": [[1, 0]]}', r"one \(rows, cols, 2\) array a filter"),
        ('{"iris_codes": 7}', "list of arrays"),
        ('{"iris_codes": "a", "iris_codes": "b"}', "stands twice"),
        ('{"name": "ada"}', "not an open-iris template"),
        ('{"iris_codes": "AA', "cut off"),
        pytest.param("[" * 100_000, "not valid JSON", id="deep"),
    ],
)
def test_bad_open_iris_files(tmp_path, text, cause):
    (tmp_path / "a.json").write_text(text)
    with pytest.raises(irisdex.InputError, match=f"a.json: .*{cause}"):
        irisdex.load(tmp_path / "a.json")


@pytest.mark.parametrize(("scales", "columns"), [(1, 16), (1, -18), (1, 1), (2, -32), (2, 2)])
@pytest.mark.parametrize(("dtype", "compress"), [(float, False), (bool, True), ("i4", True)])
def test_masek_distances(tmp_path, scales, columns, dtype, compress):
    pair, loaded = related((20, 480), columns, 1), []
    for code, usable in pair:
        others = {"name": "ada", "polar_array": np.ones((20, 240)), "cells": {"a": 1}}
        variables = others | {"template": code.astype(dtype), "mask": (~usable).astype(dtype)}
        scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=compress)
        loaded.append(irisdex.load(tmp_path / "a.mat", scales=scales))
    wanted = native_distance(*pair, np.arange(-8, 9) * 2 * scales, 1)
    assert (wanted < 0.2) == (columns in (16, -32))
    assert distance(*loaded) == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"template": np.ones((2, 4))}, "template and mask, got template"),
        ({"template": np.ones((2, 4)), "mask": np.ones((2, 6))}, "shape of the codes"),
        ({"template": np.ones((2, 5)), "mask": np.ones((2, 5))}, "multiple of 2 columns"),
        ({"template": np.full((2, 4), 0.5), "mask": np.ones((2, 4))}, "only 0 and 1"),
        ({"template": "text", "mask": np.ones((2, 4))}, "real matrix"),
        ({"template": np.ones((2000, 2000), bool), "mask": 1}, "got 2000 x 2000"),
    ],
)
def test_bad_masek_files(tmp_path, variables, cause):
    scipy.io.savemat(tmp_path / "a.mat", variables, do_compression=True)
    with pytest.raises(irisdex.InputError, match=f"a.mat: .*{cause}"):
        irisdex.load(tmp_path / "a.mat")


@pytest.mark.parametrize("beside", [None, "x_m.png", "y_mask.png"])
def test_a_usit_code_has_no_mask_only_if_none_is_near(tmp_path, beside):
    code = np.packbits(bits((1, 10_240), 0), axis=1)
    for name in filter(None, ["x.png", "x2.png", beside]):
        Image.fromarray(code).save(tmp_path / name)
    if beside:
        with pytest.raises(irisdex.InputError, match="found no mask"):
            irisdex.load(tmp_path / "x.png")
    loaded = irisdex.load(tmp_path / (beside or "x.png"))
    assert np.array_equal(loaded.packed_codes, code)
    assert loaded.masks.all()


def test_usit_masks_are_paired_or_asked_for(tmp_path):
    wanted = synthetic.codes(1)
    (tmp_path / "masks").mkdir()
    (tmp_path / "codes").mkdir()
    for name in ("a_code.png", "b.bmp", "codes/c.tiff"):
        Image.fromarray(wanted.packed_codes).save(tmp_path / name)
    for name in ("a_mask.png", "b.m.bmp", "masks/c.tiff"):
        Image.fromarray(wanted.packed_masks).save(tmp_path / name)
    for name, options in {
        "a_code.png": {},
        "b.bmp": {"mask_pattern": "*.bmp=*.m.bmp"},
        "codes/c.tiff": {"mask_pattern": "codes/*=masks/*"},
        "codes/../b.bmp": {"mask": tmp_path / "a_mask.png"},
    }.items():
        loaded = irisdex.load(tmp_path / name, **options)
        assert loaded.encoder == "usit"
        assert np.array_equal([loaded.codes, loaded.masks], [wanted.codes, wanted.masks])
    assert irisdex.load(tmp_path / "b.bmp", mask_pattern="none").masks.all()
    for name in ("b.bmp", "codes/c.tiff"):
        with pytest.raises(irisdex.InputError, match="found no mask"):
            irisdex.load(tmp_path / name)
    Image.fromarray(wanted.packed_codes).save(tmp_path / "lossy.jpg")
    with pytest.raises(irisdex.InputError, match="lossless"):
        irisdex.load(tmp_path / "lossy.jpg", mask_pattern="none")


def test_load_says_what_it_takes(tmp_path, pixels):
    Image.fromarray(pixels).save(tmp_path / "eye.png")
    for source, cause in [(tmp_path / "eye.png", "irisdex.encode"), (7, "path"), ("", "path")]:
        with pytest.raises(irisdex.InputError, match=cause):
            irisdex.load(source)


@pytest.mark.parametrize("tool", ["open-iris", "masek", "usit"])
def test_the_tools_own_distances(data, tool):
    folder = data / "formats" / tool
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        pair = [irisdex.load(folder / row[side]) for side in ("probe", "reference")]
        max_shift = int(row["max_shift"])
        result = irisdex.compare(*pair, max_shift=max_shift, normalise=False)
        if "all_masked" in row["reference"]:
            assert result.scores[0, 0] >= 0.5
            continue
        tolerance = 0.005 if tool == "usit" and max_shift else 1e-6
        assert result.scores[0, 0] == pytest.approx(float(row["distance"]), abs=tolerance)
        if "best_shift" in row:
            assert result.shifts[0, 0] == int(row["best_shift"])


@pytest.mark.parametrize(
    ("tool", "member", "same", "other"),
    [
        ("open-iris", "a.json", "a_noisy_roll_m15.json", "a_mirrored.json"),
        ("masek", "1.mat", "1_step_m9.mat", "2.mat"),
        ("usit", "100-L-01_code.png", "100-L-02_code.png", "101-L-01_code.png"),
    ],
)
def test_default_searches_on_the_tools_samples(data, tool, member, same, other):
    member, same, other = (irisdex.load(data / "formats" / tool / n) for n in (member, same, other))
    with irisdex.Gallery() as gallery:
        gallery.add(["ada"], member)
        assert [match.id for match in gallery.identify(same)[0]] == ["ada"]
        assert gallery.identify(other)[0] == []


def test_packed_bytes_in_a_numpy_file_are_not_taken_for_an_image(tmp_path):
    np.save(tmp_path / "packed.npy", synthetic.codes(600).packed_codes)
    with pytest.raises(irisdex.InputError, match="from_packed"):
        irisdex.load(tmp_path / "packed.npy")
