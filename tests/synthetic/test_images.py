import cv2
import numpy as np
import pytest

from irisdex import InputError
from irisdex.synthetic import eye_image, eye_scene


def unwrapped(identity, capture, seed=0):
    """The lower half of the iris's texture, found from the scene's true geometry."""
    scene = eye_scene(identity, capture, seed=seed)
    turn = np.exp(1j * np.radians(np.linspace(0, 180, 200) + scene.rotation))
    inner, outer = (c.x + 1j * c.y + c.radius * turn for c in (scene.pupil, scene.iris))
    points = (inner + np.linspace(0.1, 0.6, 24)[:, None] * (outer - inner)).astype(np.complex64)
    image = eye_image(identity, capture, seed=seed).astype(np.float32)
    band = cv2.remap(image, points.real.copy(), points.imag.copy(), cv2.INTER_LINEAR)
    return np.sign(band - cv2.blur(band, (21, 1))).ravel()


def test_texture_belongs_to_the_identity_and_seed():
    eyes = [(0, 0), (1, 0), (2, 0), (0, 1)]
    first, second = ([unwrapped(i, capture, seed) for i, seed in eyes] for capture in (0, 1))
    correlation = np.corrcoef(first, second)[:4, 4:]
    assert correlation.diagonal().min() > 0.55
    assert abs(correlation[~np.eye(4, dtype=bool)]).max() < 0.2


@pytest.mark.parametrize("size", [(320, 280), (640, 480), (101, 150)])
def test_the_pupil_is_where_the_scene_says(size):
    image, pupil = eye_image(3, 1, size=size), eye_scene(3, 1, size=size).pupil
    assert (image.dtype, image.shape) == (np.uint8, size[::-1])
    rows, cols = np.indices(image.shape)
    reach = np.hypot(cols - pupil.x, rows - pupil.y) / pupil.radius
    assert np.median(image[(reach > 0.8) & (reach < 0.92)]) < 45
    assert np.median(image[(reach > 1.08) & (reach < 1.2)]) > 60


def test_pictures_repeat_and_captures_differ():
    assert np.array_equal(eye_image(5, 2), eye_image(5, 2))
    assert not np.array_equal(eye_image(5, 2), eye_image(5, 3))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"capture": -1}, "capture"), ({"size": 320}, "size"), ({"size": (9999, 40)}, "width")],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(InputError, match=message):
        eye_image(0, **arguments)
