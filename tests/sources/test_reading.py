import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image

import irisdex
from irisdex import sources, synthetic
from irisdex.sources import Options, Outcomes


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("eyes")
    for identity, name in enumerate(["ada/L/1.png", "ada/R/1.png", "cy/1.png"]):
        (root / name).parent.mkdir(parents=True)
        Image.fromarray(synthetic.eye_image(identity)).save(root / name)
    (root / "bo").mkdir()
    Image.new("L", (320, 240), 255).save(root / "bo/blank.png")
    (root / "bo/empty.png").touch()
    return root


def read(paths, options=None, **arguments):
    return Outcomes.of(sources.read(sources.find(paths, options), options, **arguments))


def test_failures_are_named_and_the_rest_goes_on(folder):
    calls = []
    _, failures, samples = read(folder, progress=lambda *call: calls.append(call))
    assert (samples.ids, samples.templates.eyes) == (["ada", "ada", "cy"], ("L", "R", None))
    assert samples.templates.names == ("ada/L/1.png", "ada/R/1.png", "cy/1.png")
    assert np.array_equal(samples.templates[2].codes, irisdex.encode(folder / "cy/1.png").codes)
    assert [(failure.id, failure.no_iris) for failure in failures] == [("bo", True), ("bo", False)]
    assert str(failures[1]) == f"{folder / 'bo/empty.png'}: the file is empty"
    assert calls == sorted(calls)
    assert calls[-1] == (5, 5)


def test_processes_and_executors_change_nothing(folder):
    alone = read(folder, Options(jobs=1))
    with ThreadPoolExecutor(1) as executor:
        others = [read(folder, Options(jobs=2)), read(folder, executor=executor)]
    for other in others:
        assert (other.failures, other.samples.origins) == (alone.failures, alone.samples.origins)
        assert np.array_equal(other.samples.templates.codes, alone.samples.templates.codes)


def test_images_are_encoded_to_match(folder):
    wavelet = irisdex.encode(folder / "cy/1.png", "wavelet")
    samples = read(folder / "cy", kind=(wavelet.shape, wavelet.encoder)).samples
    assert np.array_equal(samples.templates.codes, wavelet.codes)
    assert "'masek'" in read(folder / "cy", kind=((40, 240), "masek")).failures[0].cause
    with pytest.raises(irisdex.InputError, match="expected the features"):
        read(folder / "cy", Options(features="log-gabor"), kind=(wavelet.shape, wavelet.encoder))


def test_an_image_named_like_a_manifest(folder, tmp_path):
    shutil.copy(folder / "cy/1.png", tmp_path / "cy.txt")
    assert read(tmp_path / "cy.txt").samples.ids == ["cy"]


def test_encoders_are_not_mixed(tmp_path):
    for name, encoder in {"a": "ours", "b": "theirs", "c": None}.items():
        irisdex.save(tmp_path / f"{name}.npz", synthetic.codes(1).replace(encoder=encoder))
    assert read(tmp_path).samples.ids == ["a"]
    _, (failure,), samples = read(tmp_path, Options(encoder="ours"))
    assert samples.ids == ["a", "c"]
    assert "got encoder 'theirs'" in failure.cause


def test_who_is_who_in_a_set(tmp_path):
    names = ["007/L/01", "007\\right\\01.png", "ada.smith", "bo.png", "x/1"]
    templates = synthetic.codes(5).replace(names=names, eyes=[None, None, "R", None, None])
    irisdex.save(tmp_path / "a.npz", templates, ids=["", "", "", "", "x/y"])
    samples = read(tmp_path / "a.npz").samples
    assert samples.ids == ["007", "007", "ada.smith", "bo", "x/y"]
    assert samples.templates.eyes == ("L", "R", "R", None, None)
    assert list(samples.origins) == names
    assert samples.unusual_ids() == ["", "", "", "", "x/y"]
    assert read(tmp_path / "a.npz", Options(id="cy")).samples.ids == ["cy"] * 5
    _, failures, samples = read(tmp_path / "a.npz", Options(pattern="{id}.smith"))
    assert (samples.ids, len(failures)) == (["ada"], 4)


def test_batches_keep_a_person_together(tmp_path):
    for number, person in enumerate("aaabcc"):
        (tmp_path / person).mkdir(exist_ok=True)
        np.save(tmp_path / person / f"{number}.npy", synthetic.codes(1).codes)
    outcomes = list(sources.read(sources.find(tmp_path)))
    for whole_people, wanted in ((False, ["aa", "ab", "cc"]), (True, ["aaa", "bcc"])):
        batches = sources.batched(outcomes, 2, whole_people=whole_people)
        assert ["".join(batch.samples.ids) for batch in batches] == wanted


def test_labelled_classes_with_ids_merged_and_left_out(folder):
    labelled = sources.read_labelled(folder, merge={"bo": "cy", "cy": "ada"})
    assert labelled.classes == ("ada/L", "ada/R", "ada")
    assert [failure.id for failure in labelled.failures] == ["ada", "ada"]
    labelled = sources.read_labelled(folder, leave_out=["ada", "bo"])
    assert (labelled.ids, labelled.failures, len(labelled.templates)) == (("cy",), (), 1)
    with pytest.raises(irisdex.InputError, match=r"no such id.*'dee'"):
        sources.read_labelled(folder, leave_out=["dee"])
    with pytest.raises(irisdex.InputError, match="a person named 'L'"):
        sources.read_labelled(folder / "ada")


def test_a_source_past_the_limit_is_refused_before_it_is_read(tmp_path, monkeypatch):
    irisdex.save(tmp_path / "a.npz", synthetic.codes(5).replace(names=list("abcde")))
    assert len(sources.read_labelled(tmp_path, limit=5).ids) == 5
    monkeypatch.delattr("irisdex.formats.read_batches")
    with pytest.raises(irisdex.InputError, match=r"at most 4 .* has 5"):
        sources.read_labelled(tmp_path, limit=4)
