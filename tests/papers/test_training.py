from itertools import combinations

import numpy as np
import pytest

from irisdex import InputError, Templates, papers
from irisdex.papers import TrainingPairs


@pytest.fixture(scope="module")
def pairs(labelled):
    return TrainingPairs.align(*labelled(10, 5, masks=False))


def plain_errors(codes, pairs):
    shifts = sorted(range(-7, 8), key=abs)
    return np.array(
        [min((codes[a] ^ np.roll(codes[b], s, -1) for s in shifts), key=np.sum) for a, b in pairs]
    )


def test_reliability_and_tolerances_are_the_papers(labelled):
    labels, templates = labelled(4, 3, masks=False, shape=(4, 256))
    both = list(combinations(range(12), 2))
    genuine = plain_errors(templates.codes, [(a, b) for a, b in both if a // 3 == b // 3])
    impostor = plain_errors(templates.codes, [(a, b) for a, b in both if a % 3 == b % 3])
    pairs = TrainingPairs.align(labels, templates)
    assert (len(pairs.genuine), len(pairs.impostor)) == (4 * 3 * 2 // 2, 3 * 4 * 3 // 2)
    reliability = genuine.mean(0) - impostor.mean(0)
    np.testing.assert_allclose(pairs.reliability(), reliability, atol=1e-12)

    order, windows, tolerances, eager, _ = papers.paper_schedule(pairs)
    assert (np.diff(reliability.ravel()[order]) > -1e-12).all() and not eager
    expected = 0
    for errors in genuine, impostor:
        bits = errors.reshape(len(errors), -1)[:, order]
        half = bits[:, :512].mean(1)
        expected += np.array([abs(bits[:, :end].mean(1) - half).max() for end in windows])
    np.testing.assert_allclose(tolerances, expected, atol=1e-12)


def test_masked_bits_teach_nothing_and_come_last(labelled):
    labels, templates = labelled(5, 3, masks=False)
    masks = templates.masks
    masks[:, 12:] = False
    hidden = Templates(templates.codes, masks)
    for pairs in TrainingPairs.align(labels, hidden), TrainingPairs.unlabelled(hidden):
        assert not pairs.reliability()[12:].any()
        assert papers.spread_order(pairs, 500)[:500].max() < 12 * 512


def test_spread_bits_separate_better_than_sorted_or_random_ones(pairs, labelled):
    unseen = TrainingPairs.align(*(part[50:] for part in labelled(30, 5, masks=False)))

    def separation(order):
        assert np.array_equal(np.sort(order), np.arange(10240))
        genuine, impostor = unseen.partial_scores(order, [512])
        return (impostor.mean() - genuine.mean()) / impostor.std()

    others = papers.sorted_order(pairs), papers.random_order(10240)
    assert separation(papers.spread_order(pairs, 512)) > max(map(separation, others))


def test_steady_bits_are_for_codes_with_long_runs_and_no_shifts(labelled, noise):
    def steady(templates, max_shift):
        return papers.improved_schedule(TrainingPairs.align(labels, templates, max_shift)).steady

    labels, eyes = labelled(6, 3, masks=False)
    assert 1 <= steady(eyes, 0) <= 3
    assert steady(eyes, 7) == steady(noise(18, eyes.shape), 0) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (300, 1), (3, 37)])
@pytest.mark.parametrize("value", [None, False])
def test_any_shape_and_even_constant_codes_train(noise, shape, value):
    templates = noise(4, shape) if value is None else Templates(np.full((4, *shape), value))
    for pairs in TrainingPairs.align([0, 0, 1, 1], templates), TrainingPairs.unlabelled(templates):
        for schedule in papers.paper_schedule(pairs), papers.improved_schedule(pairs):
            matcher = papers.IncrementalMatcher(shape, schedule)
            matcher.add([7], templates[0])
            assert matcher.match(templates[0]).slots == 7


@pytest.mark.parametrize("labels", [[0, 0, 0], [0, 1, 2]])
def test_training_needs_both_kinds_of_pair(noise, labels):
    with pytest.raises(InputError, match="at least 2 classes, and 2 templates in one"):
        TrainingPairs.align(labels, noise(3, (2, 32)))
