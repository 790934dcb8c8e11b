"""Flipped codes against the codes of flipped images and of flipped signals."""

import numpy as np
import pytest

import irisdex
from irisdex import Templates, flips, synthetic
from irisdex.encoder import ENCODERS

IMAGE_FLIPS = {"mirrored": np.fliplr, "upside-down": np.flipud, "half-turn": np.flip}


def flipped_all_ways(templates, sample=None):
    return [(variant.flip, variant(templates)) for variant in flips.variants(templates[:sample])]


@pytest.mark.parametrize("encoder", ENCODERS)
def test_each_variant_is_the_code_of_the_flipped_image(encoder):
    image = synthetic.eye_image(identity=3)
    plain = irisdex.encode(image, encoder)
    found = flipped_all_ways(plain)
    assert [flip for flip, _ in found] == list(IMAGE_FLIPS), "the encoder needs a layout"
    for flip, flipped in found:
        actual = irisdex.encode(IMAGE_FLIPS[flip](image), encoder)
        assert irisdex.compare(plain, actual).distances[0, 0] > 0.4
        result = irisdex.compare(flipped, actual)
        # A mirror leaves the lids where they were, so the two codes are nearly the same.
        assert result.distances[0, 0] < (0.05 if flip == "mirrored" else 0.2)
        assert flip != "mirrored" or result.shifts[0, 0] == 0


def band(signals, wavelength, delay=0):
    frequency = np.fft.fftfreq(signals.shape[-1])
    gain = np.exp(-0.5 * np.square((frequency * wavelength - 1) / 0.5)) * (frequency > 0)
    return np.fft.ifft(np.fft.fft(signals) * gain * np.exp(-2j * np.pi * frequency * delay))


def alternately(first, second, height):
    count, rows, cols = first.shape
    blocks = [part.reshape(count, -1, height, cols) for part in (first, second)]
    return np.stack(blocks, axis=2).reshape(count, 2 * rows, cols)


FOREIGN = {
    "real, imaginary": lambda x: alternately(band(x, 20).real, band(x, 20).imag, 1),
    "imaginary, real": lambda x: alternately(band(x, 20).imag, band(x, 20).real, 1),
    "blocks": lambda x: alternately(band(x, 12).real, band(x, 12).imag, 4),
    "halves": lambda x: alternately(band(x, 12).real, band(x, 12).imag, 12),
    "even": lambda x: band(x, 16).real,
    "odd": lambda x: band(x, 16).imag,
    "two scales": lambda x: alternately(band(x, 12).real, band(x, 20).real, 1),
    "late coarse scale": lambda x: alternately(band(x, 20, 3).real, band(x, 12).real, 1),
    "late second scale": lambda x: alternately(band(x, 12).imag, band(x, 20, 3).imag, 1),
}


@pytest.mark.parametrize("features", FOREIGN.values(), ids=FOREIGN)
@pytest.mark.parametrize(("cols", "sample"), [(256, 1), (250, 8)])
def test_an_unknown_encoders_layout_is_read_from_its_codes(features, cols, sample):
    signals = np.random.default_rng(0).normal(size=(8, 12, cols))
    column = np.arange(cols)
    sources = {
        "mirrored": cols // 2 - column,
        "upside-down": -column,
        "half-turn": column - cols // 2,
    }
    found = flipped_all_ways(Templates(features(signals) > 0), sample)
    for flip, source in sources.items():
        actual = features(signals[..., source]) > 0
        wrong = [(codes.codes != actual).mean(axis=(1, 2)) for name, codes in found if name == flip]
        assert np.min(wrong, axis=0).max() < 0.01


@pytest.mark.parametrize("encoder", [None, "irisdex-phase-1", "irisdex-wavelet-1"])
def test_a_flip_undoes_itself_and_keeps_the_labels_in_any_batch(encoder):
    plain = synthetic.codes(300).replace(encoder=encoder, eyes="L", names=map(str, range(300)))
    for variant in flips.variants(plain):
        once = variant(plain)
        assert (once.encoder, once.eyes, once.names) == (encoder, plain.eyes, plain.names)
        np.testing.assert_array_equal(variant(plain[299]).codes, once[299].codes)
        np.testing.assert_array_equal(variant(once).codes, plain.codes)
        np.testing.assert_array_equal(variant(once).masks, plain.masks)
        assert len(variant(plain[:0])) == 0


@pytest.mark.parametrize("shape", [(1, 1), (1, 64), (2, 3), (3, 7)])
def test_any_shape_can_be_flipped(shape):
    plain = Templates(np.random.default_rng(0).integers(2, size=(4, *shape)))
    for _, flipped in flipped_all_ways(plain) + flipped_all_ways(plain, 0):
        assert (len(flipped), flipped.shape, flipped.packed_masks) == (4, shape, None)
