"""A change that goes through the work folder stores what a plain `add` does."""

import numpy as np
import pytest

from irisdex import Gallery, synthetic
from irisdex.cluster import staging


@pytest.mark.parametrize(
    "labels",
    [
        {},
        {"names": ["", "b\udc80", " c\n"], "eyes": [None, "L", "R"]},
        {"names": ["", "", ""], "encoder": " 李/1 "},
        {"times": [np.nan, -1.5, 1e9], "images": [None, b"\0", b"x"]},
        {"quality": {"a/b": [np.nan, 1, np.inf], "": [0, 0, 0], "李.npy": [1, 2, 3]}},
        {"max_shift": 0},
        {"max_shift": 10**6},
    ],
    ids=ascii,
)
def test_labels_survive_staging(tmp_path, labels):
    ids = ["a/L/1 ", "李\n", "x" * 16_384]
    templates = synthetic.codes(3).replace(**{"times": [1, 2, 3]} | labels)
    direct, staged = (Gallery.create(tmp_path / name, keep_images=True) for name in "ab")
    direct.add(ids, templates)
    staging.ShardChange(ids, templates).stage(tmp_path / "change")
    for _ in range(2):
        staging.apply(tmp_path / "change", lambda: Gallery.open(staged.path), None)

    def stored(gallery):
        [(ids, own, _)] = gallery.batches(images=True)
        labels = own.eyes, own.names, own.times, own.images, own.encoder, own.max_shift
        return repr((ids, own.codes.tobytes(), own.masks.tobytes(), labels, own.quality))

    assert stored(staged) == stored(direct)
