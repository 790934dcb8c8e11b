"""Every released encoder, by the name that its templates carry.

People cannot be enrolled again after an upgrade, so an entry never changes or leaves. An
improvement is a new entry, made of new stages or of new parameters whose defaults keep the old
behaviour.
"""

from __future__ import annotations

from collections.abc import Callable

from irisdex.encoder.boundaries import IrisFit, PupilFit
from irisdex.encoder.features import DyadicWavelet, LogGabor, SteadyPhase
from irisdex.encoder.geometry import Array
from irisdex.encoder.locate import PupilSearch
from irisdex.encoder.occlusion import LidFit
from irisdex.encoder.pipeline import Encoder
from irisdex.encoder.quality import Gate
from irisdex.encoder.texture import Texture, Unwrap
from irisdex.errors import InputError


def _version_1(feature: str, features: Callable[[Texture], tuple[Array, Array]]) -> Encoder:
    return Encoder(
        f"irisdex-{feature}-1",
        PupilSearch(),
        PupilFit(),
        IrisFit(),
        LidFit(),
        Unwrap(),
        Gate(),
        features,
    )


ENCODERS = {
    encoder.name: encoder
    for encoder in (
        _version_1("phase", SteadyPhase()),
        _version_1("log-gabor", LogGabor()),
        _version_1("wavelet", DyadicWavelet()),
    )
}

_NEWEST = {
    "default": "irisdex-phase-1",
    "log-gabor": "irisdex-log-gabor-1",
    "wavelet": "irisdex-wavelet-1",
}

FEATURES = tuple(_NEWEST)


def resolve(features: str | None = None) -> str:
    """The full name of the encoder that `features` selects."""
    wanted = "default" if features is None else features
    if isinstance(wanted, str) and (name := _NEWEST.get(wanted, wanted)) in ENCODERS:
        return name
    raise InputError(
        f"features must be one of {', '.join([*FEATURES, *ENCODERS])}, got {features!r}; "
        "other encoders' templates need that encoder, or a newer irisdex"
    )
