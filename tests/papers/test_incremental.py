import numpy as np
import pytest

import irisdex
from irisdex import InputError, Templates
from irisdex.papers import IncrementalMatcher, Schedule, log_windows, permute, random_order


def filled(templates, schedule):
    matcher = IncrementalMatcher(templates.shape, schedule)
    matcher.add(np.arange(len(templates)), templates)
    return matcher


def plain_match(probe, gallery, schedule, max_shift, ceilings):
    """Leaders, bits compared, and the last ranking as (score, |shift|, slot, shift)."""
    shifts = range(-max_shift, max_shift + 1)
    flat = [np.roll([probe.codes, probe.masks], s, -1).reshape(2, -1) for s in shifts]
    code, mask = np.stack(flat, 1)[..., schedule.order]
    codes, masks = (
        bits.reshape(len(gallery), 1, -1)[..., schedule.order]
        for bits in (gallery.codes, gallery.masks)
    )
    alive, leaders, bits, start = np.ones((len(gallery), len(shifts)), bool), [], [], 0
    for window, end in enumerate(schedule.windows):
        if window and schedule.eager and alive.any(1).sum() == 1:
            leaders.append(leaders[-1])
            bits.append(0)
            continue
        bits.append(alive.sum() * (end - start))
        usable, start = (mask & masks)[..., :end], end
        n, d = usable.sum(-1), (usable & (code ^ codes)[..., :end]).sum(-1)
        scores = np.where(alive, 0.5 - (0.5 * n - d) / np.sqrt(np.maximum(n, 1) * end), np.inf)
        cut = 9 if schedule.tolerances is None else scores.min() + schedule.tolerances[window]
        cut = cut if ceilings is None else max(scores.min(), min(cut, ceilings[window]))
        alive &= (scores if schedule.eager else scores.min(1, keepdims=True)) <= cut + 1e-12
        ranked = sorted(
            min((scores[slot, at], abs(s), slot, s) for at, s in enumerate(shifts))
            for slot in np.flatnonzero(alive.any(1))
        )
        leaders.append(ranked[0][2])
    return leaders, np.cumsum(bits).tolist(), ranked


@pytest.mark.parametrize("masks", ["", "probes", "gallery", "probes gallery"])
@pytest.mark.parametrize("rule", ["partial", "paper", "eager", "ceilings"])
@pytest.mark.parametrize(
    ("shape", "windows", "max_shift"),
    [
        ((20, 512), [192, 320, 1000], 16),
        ((20, 512), [2500, 10240], 1),
        ((3, 37), [5, 70, 71, 111], 3),
        ((4, 160), [100, 300], 40),
        ((2, 128), [256], 0),
    ],
)
def test_matching_equals_plain_numpy(each_kernel, noise, shape, windows, max_shift, rule, masks):
    gallery, probes = noise(19, shape, "gallery" in masks), noise(2, shape, "probes" in masks)
    tolerances = None if rule == "partial" else 0.7 / np.sqrt(windows)
    ceilings = 0.5 - 0.9 / np.sqrt(windows) if rule == "ceilings" else None
    eager = rule in ("eager", "ceilings")
    schedule = Schedule(random_order(shape[0] * shape[1]), windows, tolerances, eager)
    expected = [plain_match(probe, gallery, schedule, max_shift, ceilings) for probe in probes]
    for _ in each_kernel():
        found = filled(gallery, schedule).match(probes, max_shift, keep=5, ceilings=ceilings)
        for at, (leaders, bits, ranked) in enumerate(expected):
            scores, _, slots, shifts = zip(*ranked[:5], strict=True)
            assert (found.leaders[at].tolist(), found.bits[at].tolist()) == (leaders, bits)
            assert found.slots[at].tolist() == [*slots, -1, -1, -1, -1][:5]
            assert found.shifts[at, : len(slots)].tolist() == list(shifts)
            np.testing.assert_allclose(found.scores[at, : len(slots)], scores, rtol=1e-12)


def test_all_bits_give_the_exact_score_in_any_order(labelled):
    _, templates = labelled(6, 2)
    gallery, probes = templates[0::2], templates[1::2]
    found = filled(gallery, Schedule(random_order(10240), log_windows(10240))).match(probes, keep=6)
    np.testing.assert_allclose(found.scores, np.sort(irisdex.compare(probes, gallery).scores))
    np.testing.assert_allclose(found.work, log_windows(10240) / 10240)


def test_only_a_probes_steady_bits_count():
    probe = Templates([[1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 0, 1]], [[1] * 6 + [0] + [1] * 5])
    # Of the steady bits 0, 1, 2, 5, 6 and 7, the mask hides one, and bit 7 differs.
    stored = Templates([[1, 1, 1, 0, 1, 0, 1, 1, 1, 0, 1, 0]])
    found = filled(stored, Schedule(np.arange(12), [12], steady=1)).match(probe, 0)
    assert found.scores == pytest.approx(0.5 - (0.5 - 1 / 5) * np.sqrt(5 / 12))
    assert found.bits == 12


def test_threads_change_nothing(noise):
    schedule = Schedule(random_order(256), [64, 128, 256], [0.15, 0.1, 0.05], eager=True)
    matcher, probes = filled(noise(90_000, (2, 128)), schedule), noise(5, (2, 128))
    expected = matcher.match(probes, 16, keep=9, threads=1)
    for count, threads in (1, 3), (2, 4), (5, 2):
        found = matcher.match(probes[:count], 16, keep=9, threads=threads)
        for ours, theirs in zip(found[:-1], expected[:-1], strict=True):
            assert np.array_equal(ours, theirs[:count])


def test_slots_follow_adds_and_removes(noise):
    plain, masked = noise(3, (4, 64)), noise(2, (4, 64), masked=True)
    matcher = IncrementalMatcher((4, 64), Schedule(random_order(256), [70, 256]))
    assert matcher.match(plain).slots.tolist() == [[-1]] * 3
    matcher.add([40, 3, 9], plain)
    matcher.add([9, 700], masked)
    matcher.remove([3, 8, 10**6])
    found = matcher.match(plain[0], keep=4)
    scores = irisdex.compare(plain[0], Templates.concatenate([plain[0], masked])).scores[0]
    assert len(matcher) == 3
    assert found.slots[0].tolist() == [*np.array([40, 9, 700])[scores.argsort()], -1]
    np.testing.assert_allclose(found.scores[0, :3], np.sort(scores))


def test_permute_rolls_first(noise):
    templates, order = noise(2, (3, 10), masked=True), random_order(30)[:12]
    permuted = permute(templates, order, -4)
    for ours, bits in (permuted.codes, templates.codes), (permuted.masks, templates.masks):
        assert np.array_equal(ours[:, 0], np.roll(bits, -4, -1).reshape(2, 30)[:, order])


def test_windows_hold_the_shares_of_the_papers_table():
    windows = log_windows(10240)
    assert len(windows) == 34
    assert {14.9, 35.4, 42.0, 50.0, 59.5, 70.7, 84.1, 100.0} <= set((windows / 102.4).round(1))
    assert log_windows(7).tolist() == [7]


def test_bad_input_is_named(noise):
    order = np.arange(8)
    matcher = IncrementalMatcher((1, 8), Schedule(order, [8]))
    for call, message in [
        (lambda: IncrementalMatcher((1, 8), Schedule(order + 1, [8])), "from 0 to 7"),
        (lambda: IncrementalMatcher((1, 8), Schedule(order // 2, [8])), "comes twice"),
        (lambda: IncrementalMatcher((1, 8), Schedule(order, [9])), "from 1 to 8"),
        (lambda: IncrementalMatcher((1, 8), Schedule(order, [8, 4])), "must ascend"),
        (lambda: IncrementalMatcher((1, 8), Schedule(order, [])), "windows"),
        (lambda: IncrementalMatcher((1, 8), Schedule(order, [8], [np.nan])), "tolerances"),
        (lambda: matcher.add([0], noise(1, (2, 4))), "1 x 8"),
        (lambda: matcher.match(noise(1, (2, 4))), "1 x 8"),
        (lambda: matcher.match(noise(1, (1, 8)), keep=0), "keep"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
