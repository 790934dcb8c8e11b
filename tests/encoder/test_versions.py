"""Released encoders must keep making the codes that people were enrolled with."""

import hashlib
import json
from dataclasses import asdict
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import irisdex
from irisdex.encoder import ENCODERS, FEATURES, resolve

PINS = Path(__file__).parent / "pins"
RELEASED = sorted(path.stem for path in PINS.glob("*.npz"))


def test_every_encoder_is_pinned_and_none_has_left():
    assert sorted(ENCODERS) == RELEASED
    assert {"irisdex-phase-1", "irisdex-log-gabor-1", "irisdex-wavelet-1"} <= set(RELEASED)


@pytest.mark.parametrize("name", RELEASED)
def test_codes_are_as_released(name):
    pinned = irisdex.load(PINS / f"{name}.npz")
    assert len(pinned) >= 3
    for then in pinned:
        now = irisdex.encode(PINS / then.names[0], name)
        assert now.encoder == then.encoder == name
        # Rounding differs between OpenCV versions and CPUs, and flips the odd marginal bit.
        assert (now.codes != then.codes)[now.masks & then.masks].mean() < 0.01
        assert (now.masks != then.masks).mean() < 0.02
        for figure, value in then.quality.items():
            # Noise is measured in whole grey levels, so one more is a large step.
            tolerance = 0.15 if figure == "texture_to_noise" else 0.05
            assert now.quality[figure] == pytest.approx(value, rel=tolerance)


def assert_kept(then, now):
    for key, value in then.items():
        if isinstance(value, dict):
            assert_kept(value, now[key])
        else:
            assert now[key] == value, key


@pytest.mark.parametrize("name", RELEASED)
def test_parameters_are_as_released(name):
    now = json.loads(json.dumps(asdict(ENCODERS[name])))
    assert_kept(json.loads((PINS / f"{name}.json").read_text()), now)


def test_the_network_is_as_released():
    weights = files("irisdex.encoder").joinpath("regions-1.onnx").read_bytes()
    assert hashlib.sha256(weights).hexdigest().startswith("44d0f96696ff8c041b94cf31")


def test_short_and_full_names_select_the_same_encoder():
    assert resolve(None) == resolve("default")
    assert len({resolve(short) for short in FEATURES}) == 3
    for short in FEATURES:
        first = irisdex.encode(PINS / "plain.png", short)
        again = irisdex.encode(PINS / "plain.png", first.encoder)
        assert np.array_equal(first.codes, again.codes)


@pytest.mark.parametrize("features", ["gabor", "irisdex-phase-999", "", 3, ["wavelet"]])
def test_unknown_features_are_named_with_the_choices(features):
    with pytest.raises(irisdex.InputError, match=r"log-gabor.*irisdex-phase-1"):
        irisdex.encode(PINS / "plain.png", features)
