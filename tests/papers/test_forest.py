import numpy as np
import pytest

from irisdex import InputError, synthetic
from irisdex.papers import BloomForest, BloomTransform, dissimilarity

TRANSFORM = BloomTransform(16, 10)


def grown(templates, leaves):
    forest = BloomForest(TRANSFORM, leaves)
    forest.add(np.arange(len(templates)), templates)
    return forest


def plain_lookup(probe, leaves, size):
    """The paper's lookup in full trees: key, score and comparisons."""
    best, comparisons = (np.inf, -1), 0
    for start in range(0, len(leaves), size):
        keys, score = np.arange(start, start + size), np.inf
        while len(keys) > 1:
            halves = keys.reshape(2, -1)
            scores = dissimilarity(probe[None], np.bitwise_or.reduce(leaves[halves], axis=1))[0]
            comparisons += 2
            if scores.min() > score:
                break
            keys, score = halves[scores.argmin()], scores.min()
        else:
            best = min(best, (score, keys[0]))
    return best[1], best[0], comparisons


@pytest.fixture(scope="module")
def eyes():
    return synthetic.codes(300, masks=False)


@pytest.fixture(scope="module")
def probes(eyes):
    return synthetic.recapture(eyes, distance=0.06)


@pytest.mark.parametrize("leaves", [2, 16, 64])
def test_lookup_is_the_papers(eyes, probes, leaves):
    mixed = probes[54:84]
    found = grown(eyes[:64], leaves).lookup(mixed)
    expected = [plain_lookup(one, TRANSFORM(eyes[:64]), leaves) for one in TRANSFORM(mixed)]
    assert list(zip(*found, strict=True)) == expected
    assert found.keys[:10].tolist() == list(range(54, 64))


def test_the_threshold_is_exclusive(eyes, probes):
    forest = grown(eyes[:8], 8)
    score = forest.lookup(probes[3]).scores[0]
    assert forest.lookup(probes[3], score).keys == -1
    assert forest.lookup(probes[3], np.nextafter(score, 1)).keys == 3


@pytest.mark.parametrize("leaves", [None, 5, 64])
@pytest.mark.parametrize("size", [1, 2, 3, 33, 97, 129])
def test_any_size_finds_everyone(eyes, probes, size, leaves):
    assert grown(eyes[:size], leaves).lookup(probes[:size]).keys.tolist() == list(range(size))


def test_a_template_enrolled_twice_is_still_found(eyes):
    assert grown(eyes[[0, 0, 1, 2]], 4).lookup(eyes[0]).keys == 0


@pytest.mark.parametrize("leaves", [None, 6, 16])
def test_changes_leave_the_unions_of_those_present(eyes, leaves):
    rng, forest, present = np.random.default_rng(1), BloomForest(TRANSFORM, leaves), set()
    for _ in range(30):
        keys = set(rng.integers(80, size=rng.integers(1, 12)).tolist())
        if rng.random() < 0.6:
            forest.add(new := np.array(sorted(keys - present), int), eyes[new])
            present |= keys
        else:
            forest.remove(sorted(keys))
            present -= keys
        assert set(forest) == present
        assert set(forest.lookup(eyes[:80], 0.01).keys) == present | {-1}
    filters = TRANSFORM(eyes[sorted(present)])
    for nodes in forest._nodes:
        assert np.array_equal(np.bitwise_or.reduce(nodes), np.bitwise_or.reduce(filters))
    forest.remove(sorted(present))
    assert not any(nodes.any() for nodes in forest._nodes)
    assert forest.lookup(eyes[:2]).keys.tolist() == [-1, -1]


def test_adding_one_by_one_builds_the_same_tree(eyes):
    forest = BloomForest(TRANSFORM, None)
    for key in range(32):
        forest.add(key, eyes[key])
    filters = TRANSFORM(eyes[:32])
    unions = [np.bitwise_or.reduce(filters.reshape(2**level, -1, 1024), 1) for level in range(6)]
    np.testing.assert_allclose(forest.fill(), [np.bitwise_count(u).mean() / 64 for u in unions])


def test_level_thresholds_turn_impostors_away_sooner(eyes, probes):
    forest = grown(eyes[:128], 16)
    levels = forest.train_levels(0.3, eyes[200:])
    assert levels.sizes.tolist() == [1, 2, 4, 8]
    passing = dissimilarity(TRANSFORM(eyes[128:200]), TRANSFORM(eyes[:128])) <= levels.at(1)
    assert passing.mean() == pytest.approx(0.3, abs=0.06)
    np.testing.assert_allclose(forest.train_levels(0.3).thresholds, levels.thresholds, atol=0.005)
    plain, early = (forest.lookup(probes[:200], levels=each) for each in (None, levels))
    assert early.keys[:128].tolist() == list(range(128))
    assert early.comparisons[128:].mean() < 0.8 * plain.comparisons[128:].mean()


def test_branches_find_what_the_greedy_lookup_misses(eyes):
    hard = synthetic.recapture(eyes[:250], distance=0.25)
    forest = grown(eyes[:250], 128)
    found = forest.search(hard, 8, forest.train_levels(1))
    assert max(map(len, found.keys)) == 8
    reached = np.mean([key in keys for key, keys in enumerate(found.keys)])
    assert reached > np.mean(forest.lookup(hard).keys == np.arange(250)) + 0.05
    assert found.comparisons.max() <= 4 + 8 + 5 * 16


def test_bad_input_is_named_and_changes_nothing(eyes, noise):
    forest = grown(eyes[:3], 4)
    for call, message in [
        (lambda: BloomForest(TRANSFORM, 1), "leaves"),
        (lambda: forest.add([5, 2], eyes[:2]), "2 is already in use"),
        (lambda: forest.add([5, 5], eyes[:2]), "5 comes twice"),
        (lambda: forest.add([-1], eyes[0]), "keys must be from 0"),
        (lambda: forest.add(["ada"], eyes[0]), "whole numbers"),
        (lambda: forest.add([5], eyes[:2]), "expected 2 keys"),
        (lambda: forest.lookup(noise(1, (20, 64))), "shape"),
        (lambda: forest.reserve(10**6, (20, 512)), "limit is 8 GiB"),
        (lambda: grown(eyes[0], 4).train_levels(0.5), "needs 2 templates"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    assert list(forest) == [0, 1, 2]
