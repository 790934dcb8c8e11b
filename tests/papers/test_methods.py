"""Both methods through Gallery.identify."""

import numpy as np
import pytest

import irisdex
from irisdex import Gallery, InputError, Templates, sources, synthetic
from irisdex.papers import bloom
from irisdex.papers.finders import TreeFinder

each_method = pytest.mark.parametrize("method", ["bloom-tree", "incremental"])


def enrolled(templates):
    gallery = Gallery()
    gallery.add([str(i) for i in range(len(templates))], templates)
    return gallery


def best(gallery, probes, method, **options):
    return [matches[:1] for matches in gallery.identify(probes, method=method, **options)]


@pytest.fixture(scope="module")
def eyes():
    return synthetic.codes(700)


@each_method
@pytest.mark.parametrize("masked", [False, True])
def test_finds_the_exact_best_match_for_less_work(eyes, method, masked):
    eyes = eyes if masked else eyes.without_masks()
    gallery, probes = enrolled(eyes[:611]), synthetic.recapture(eyes[560:640], distance=0.15)
    expected = best(gallery, probes, "exact")
    assert [bool(found) for found in expected] == [True] * 51 + [False] * 29
    assert best(gallery, probes, method) == expected
    assert gallery.identify(probes, method=method).work < (0.1 if method == "bloom-tree" else 0.04)


@each_method
def test_follows_adds_and_removes(eyes, method):
    gallery, present = Gallery(), set()
    probes = synthetic.recapture(eyes[:200], distance=0.1)
    for adding, keys in [
        (True, range(1)),
        (True, range(1, 20)),
        (True, range(20, 150)),
        (False, range(0, 150, 3)),
        (True, range(150, 200)),
        (False, range(151, 200)),
        (True, range(0, 150, 3)),
        (False, range(151)),
        (True, range(30)),
    ]:
        ids = set(map(str, keys))
        if adding:
            gallery.add(list(map(str, keys)), eyes[list(keys)])
        else:
            gallery.remove(sorted(ids))
        present = present | ids if adding else present - ids
        found = [match.id for matches in best(gallery, probes, method) for match in matches]
        assert found == sorted(present, key=int)


@each_method
@pytest.mark.parametrize("side", ["probe", "gallery"])
def test_masked_bits_do_not_count(eyes, method, side):
    """Most of each template is someone else's, under its mask."""
    plain = eyes[:300].without_masks()
    masks = np.broadcast_to(np.arange(512) < 224, (40, 20, 512))
    disguised = Templates(np.where(masks, plain[:40].codes, plain[100:140].codes), masks)
    if side == "probe":
        gallery, probes = enrolled(plain), disguised
    else:
        gallery, probes = enrolled(Templates.concatenate([disguised, plain[140:]])), plain[:40]
        assert not any(best(gallery, plain[100:140], method))
    assert [found[0].id for found in best(gallery, probes, method)] == list(map(str, range(40)))


@each_method
@pytest.mark.parametrize("shift", [-100, 16, 48, 256])
def test_honours_the_shift_range(eyes, method, shift):
    gallery, probes = enrolled(eyes[:200]), synthetic.recapture(eyes[:9], distance=0.1, shift=shift)
    found = best(gallery, probes, method, max_shift=abs(shift))
    assert all(found)
    assert found == best(gallery, probes, "exact", max_shift=abs(shift))


@each_method
@pytest.mark.parametrize("shape", [(64, 256), (8, 256), (40, 240), (3, 333), (1, 2048), (4, 32)])
def test_any_shape(method, shape):
    eyes = synthetic.codes(100, shape=shape, masks=False)
    eyes = eyes[irisdex._core.find_flaws(eyes) == 0]
    found = best(enrolled(eyes), eyes, method, threshold=0.1)
    assert [matches[0].id for matches in found] == list(map(str, range(len(eyes))))


def test_labelled_data_finds_the_rows_that_hold(labelled):
    """Half of the rows are new in every capture, which only labels can show."""
    labels, templates = labelled(150, 3, distance=0.2, masks=False)
    codes = templates.codes
    codes[:, 10:] = synthetic.codes(450, seed=9).codes[:, 10:]
    templates = Templates(codes)
    gallery, probes = enrolled(templates[30::3]), templates[31::3]
    untrained = gallery.identify(probes, k=1, threshold=1, method="incremental")
    gallery.train(templates[:30], labels[:30].astype(str).tolist())
    trained = gallery.identify(probes, k=1, threshold=1, method="incremental")
    assert [matches[0].id for matches in trained] == list(map(str, range(140)))
    assert trained.work < 0.95 * untrained.work


def test_the_tree_refuses_a_gallery_past_its_limit(eyes, monkeypatch):
    monkeypatch.setattr(bloom, "MAX_BYTES", 1 << 20)
    gallery = enrolled(eyes[:200])
    with pytest.raises(InputError, match="128 such templates"):
        gallery.identify(eyes[0], method="bloom-tree")
    assert gallery.identify(eyes[0])[0][0].id == "0"


@pytest.mark.parametrize("name", ["iitd-lg", "casia-interval-dw"])
def test_rank_1_on_real_codes(data, name):
    labelled = sources.read_labelled(data / "codes" / f"{name}.npz")
    usable = irisdex._core.find_flaws(labelled.templates) == 0
    labels, templates = np.array(labelled.classes)[usable], labelled.templates[usable]
    ids, first = np.unique(labels, return_index=True)
    rest = np.delete(np.arange(len(labels)), first)
    gallery = Gallery()
    gallery.add(ids.tolist(), templates[first])

    def rate(method):
        found = best(gallery, templates[rest], method, threshold=1)
        return 100 * np.mean(
            [matches[0].id if matches else "" for matches in found] == labels[rest]
        )

    exact = rate("exact")
    assert rate("bloom-tree") >= exact - 2
    assert rate("incremental") >= exact - 0.3
    finder = TreeFinder(templates)
    finder.add(np.arange(len(ids)), templates[first])
    assert finder.search(templates[rest], 16).comparisons.max() < len(ids) / 2


@each_method
@pytest.mark.parametrize("copies", [2, 5, 40])
def test_a_tie_goes_to_the_smallest_id(eyes, method, copies):
    gallery = enrolled(eyes[1:60])
    gallery.add([f"copy {99 - at}" for at in range(copies)], eyes[[0] * copies])
    probe = synthetic.recapture(eyes[0], distance=0.1)
    assert best(gallery, probe, method, k=1)[0][0].id == f"copy {100 - copies}"
    assert gallery.identify(probe, method=method) == gallery.identify(probe, method="exact")


def test_training_takes_numbers_as_labels(eyes, labelled):
    labels, captures = labelled(6, 3)
    works = []
    for given in labels, map(str, labels):
        gallery = enrolled(eyes[:200])
        gallery.train(captures, given)
        works.append(gallery.identify(eyes[:5], method="incremental").work)
    assert works[0] == works[1]


@each_method
def test_the_default_encoders_templates_are_found(method):
    enrolled, probes = (
        Templates.concatenate(irisdex.encode(synthetic.eye_image(eye, capture)) for eye in eyes)
        for capture, eyes in ((0, range(14)), (1, range(8)))
    )
    gallery = Gallery()
    gallery.add([f"other {at}" for at in range(500)], synthetic.splice(enrolled[8:], 500))
    gallery.add(list("01234567"), enrolled[:8])
    results = gallery.identify(probes, k=1, threshold=1, method=method)
    assert [matches[0].id for matches in results] == list("01234567") and results.work < 0.25
