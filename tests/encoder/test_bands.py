"""The default encoder's features, on textures whose answer is known."""

import cv2
import numpy as np
import pytest

from irisdex.encoder.bands import TwoBands
from irisdex.encoder.texture import COLUMNS, ROWS, Texture

ANGLES = np.arange(COLUMNS) * (2 * np.pi / COLUMNS)


def pattern(seed):
    noise = np.random.default_rng(seed).normal(0, 40, (ROWS, COLUMNS)).astype(np.float32)
    return cv2.GaussianBlur(noise, (0, 0), 2)


def bands(detail, usable=None):
    usable = np.ones((ROWS, COLUMNS), bool) if usable is None else usable
    detail = detail.astype(np.float32)
    return TwoBands()(Texture(detail, detail, usable))


def distance(one, other):
    return (one[0] != other[0])[one[1] & other[1]].mean()


def test_even_rows_follow_a_coarse_wave_and_odd_rows_the_slope_of_a_fine_one():
    coarse, fine = np.cos(7 * ANGLES), np.cos(45 * ANGLES)
    code, mask = bands(pattern(0) + 100 * coarse + 30 * fine)
    assert code.shape == (40, 256)
    for band, expected in enumerate([coarse, -np.sin(45 * ANGLES)]):
        assert (code[band::2] == (expected[::2] > 0))[mask[band::2]].mean() > 0.8


def test_a_turned_texture_gives_a_rolled_code():
    assert distance(bands(np.roll(pattern(0), 14, 1)), np.roll(bands(pattern(0)), 7, -1)) == 0


def test_a_texture_moved_outwards_gives_the_next_depths_the_same_bits():
    before, after = np.array(bands(pattern(0))), np.array(bands(np.roll(pattern(0), 3, 0)))
    assert distance(before[:, 4:-6], after[:, 6:-4]) < 0.01


def test_contrast_changes_nothing():
    assert distance(bands(pattern(0)), bands(pattern(0) / 20)) == 0


def test_a_blurred_copy_matches_and_blurred_strangers_do_not():
    blurred = [cv2.GaussianBlur(pattern(seed), (0, 0), 2) for seed in range(2)]
    assert distance(bands(pattern(0)), bands(blurred[0])) < 0.1
    assert distance(*map(bands, blurred)) == pytest.approx(0.5, abs=0.05)


def test_hidden_cells_and_weak_responses_are_masked():
    usable = np.ones((ROWS, COLUMNS), bool)
    usable[32:, 300:400] = False
    mask = bands(pattern(0), usable)[1]
    assert not mask[20:, 150:200].any()
    assert 0.7 < mask[:, :140].mean() < 0.9


def test_a_blank_texture_is_masked_throughout():
    assert not bands(np.zeros((ROWS, COLUMNS)), np.zeros((ROWS, COLUMNS), bool))[1].any()
