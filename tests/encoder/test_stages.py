"""Each stage against the generator's true geometry, or against a plain formula."""

import cv2
import numpy as np
import pytest

from irisdex.encoder import trace
from irisdex.encoder.eyelids import Level
from irisdex.encoder.features import DyadicWavelet, LogGabor, SteadyPhase
from irisdex.encoder.geometry import Boundary, Lid, Pyramid, blur_around
from irisdex.encoder.sensor import Destripe, inside_padding
from irisdex.encoder.texture import Texture, Unwrap, sheet
from irisdex.synthetic import eye_image, eye_scene

NO_LIDS = Lid(0, -1000, 0, 0), Lid(0, 1000, 0, 0)


def without_padding(image):
    return image[inside_padding(image)]


def random_texture(seed, smoothness=1.5):
    noise = np.random.default_rng(seed).normal(0, 30, (64, 512)).astype(np.float32)
    detail = blur_around(noise, smoothness, smoothness)
    return Texture(detail + 100, detail, np.ones((64, 512), bool))


@pytest.mark.parametrize("size", [(160, 140), (320, 280), (640, 480)])
@pytest.mark.parametrize("identity", range(6))
def test_boundaries_lie_on_the_drawn_ones(identity, size):
    found, true = trace(eye_image(identity, 1, size=size)), eye_scene(identity, 1, size=size)
    for curve, circle, slack in ((found.pupil, true.pupil, 0.02), (found.iris, true.iris, 0.05)):
        assert (curve.x, curve.y, curve.radius) == pytest.approx(
            (circle.x, circle.y, circle.radius), abs=slack * true.iris.radius
        )


@pytest.mark.parametrize("identity", range(8))
def test_the_upper_lid_is_masked_and_the_open_iris_is_not(identity):
    found, true = trace(eye_image(identity)), eye_scene(identity)
    _, ys = sheet(found.pupil, found.iris)
    height = (true.iris.y - ys) / true.iris.radius
    # The fit may follow either side of the line of lashes, which is a tenth of a radius thick.
    assert not found.texture.usable[height > true.upper_lid + 0.13].any()
    assert found.texture.usable[np.abs(height) < 0.3].mean() > 0.9


def test_glints_on_the_iris_are_masked():
    image, true = eye_image(1), eye_scene(1)
    x, y = round(true.iris.x + 0.7 * true.iris.radius), round(true.iris.y + 10)
    found = trace(cv2.circle(image, (x, y), 12, 255, -1))
    xs, ys = sheet(found.pupil, found.iris)
    on_glint = np.hypot(xs - x, ys - y) < 12
    assert on_glint.sum() > 100
    assert not found.texture.usable[on_glint].any()


def test_unwrapping_runs_outwards_and_clockwise_from_three_o_clock():
    ys, xs = np.indices((200, 200))
    curves = Boundary(100, 100, 20), Boundary(100, 100, 84)
    radius, turn = 20.5 + np.arange(64)[:, None], np.arange(512) * 2 * np.pi / 512
    for image, wave in ((xs, np.cos), (ys, np.sin)):
        texture = Unwrap()(Pyramid(image.astype(np.uint8)), *curves, NO_LIDS)
        assert texture.grey == pytest.approx(100 + radius * wave(turn), abs=0.05)


def test_what_lies_outside_the_image_is_masked():
    curves = Boundary(30, 100, 20), Boundary(30, 100, 80)
    texture = Unwrap()(Pyramid(np.full((200, 200), 90, np.uint8)), *curves, NO_LIDS)
    assert np.array_equal(texture.usable, sheet(*curves)[0] >= 0)


@pytest.mark.parametrize("features", [SteadyPhase(), LogGabor(), DyadicWavelet()])
def test_turning_the_texture_rolls_every_row(features):
    texture = random_texture(0)
    turned = Texture(*(np.roll(each, 9, axis=1) for each in vars(texture).values()))
    for before, after in zip(features(texture), features(turned), strict=True):
        assert (np.roll(before, 9, axis=1) != after).mean() < 0.001


def test_log_gabor_bits_are_the_quadrant_of_a_wave_s_phase():
    phase = 2 * np.pi * 14 * (np.arange(512) + 0.3) / 512
    detail = np.tile(np.cos(phase), (64, 1)).astype(np.float32)
    code, _ = LogGabor()(Texture(detail, detail, np.ones((64, 512), bool)))
    assert (code[0::2] == (np.cos(phase) > 0)).all()
    assert (code[1::2] == (np.sin(phase) > 0)).all()


def test_wavelet_bits_follow_the_filter_cascade():
    texture = random_texture(1)
    code, _ = DyadicWavelet(threshold=0)(texture)
    signal = texture.detail[:5].mean(axis=0).astype(float)

    def taps(values, weights, spacing):
        return sum(w * np.roll(values, -i * spacing) for i, w in enumerate(weights))

    # Mallat and Zhong's algorithme a trous, whose delay the encoder takes out.
    for row, level in enumerate((3, 4)):
        smooth = signal
        for j in range(level - 1):
            smooth = taps(smooth, np.array([1, 3, 3, 1]) / 8, 2**j)
        band = taps(smooth, (-2, 2), 2 ** (level - 1))
        delay = 2**level - 1.5
        early, late = (np.roll(band, shift) for shift in (int(delay), int(delay) + 1))
        centred = (early + late) / 2
        assert (code[row] == (np.roll(centred, -1) > centred)).mean() > 0.98


def test_blur_does_not_make_strangers_more_alike():
    def chance_spread(smoothness):
        codes = np.array([SteadyPhase()(random_texture(s, smoothness))[0] for s in range(24)])
        signs = 2.0 * codes.reshape(24, -1) - 1
        return (signs @ signs.T)[np.triu_indices(24, 1)].std()

    assert chance_spread(3.5) < 1.25 * chance_spread(1.0)


def test_only_a_strong_and_clear_tilt_is_levelled():
    def turn(degrees, support):
        return Level()((Lid(0, 0, np.tan(np.radians(degrees)), 0, support),) * 2)

    assert turn(4, 1) == turn(15, 0.1) == 0
    assert 0 < turn(10, 1) == -turn(-10, 1) < turn(19, 1) < 6


@pytest.mark.parametrize("shade", [0, 128, 255])
def test_a_plain_frame_is_cut_off(shade):
    image = eye_image(2)
    framed = np.pad(image, ((90, 0), (200, 35)), constant_values=shade)
    assert np.array_equal(without_padding(framed), image)


def test_a_plain_background_is_no_frame():
    image = cv2.circle(np.full((300, 300), 200, np.uint8), (150, 150), 80, 90, -1)
    assert without_padding(image).shape == image.shape


@pytest.mark.parametrize("grey", [0, 255])
def test_a_frame_is_removed_after_compression_too(grey):
    framed = np.pad(eye_image(0), ((37, 50), (101, 75)), constant_values=grey)
    file = cv2.imencode(".jpg", framed, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    assert without_padding(cv2.imdecode(file, cv2.IMREAD_GRAYSCALE)).shape == (280, 320)


@pytest.mark.parametrize("shape", [(280, 1), (1, 320)])
def test_stripes_are_removed_and_other_images_are_left_alone(shape):
    image, iris = eye_image(0), trace(eye_image(0)).iris
    assert Destripe()(image, iris) is image
    stripes = np.random.default_rng(0).normal(0, 4, shape)
    striped = np.clip(np.rint(image + stripes), 0, 255).astype(np.uint8)
    assert (Destripe()(striped, iris) - image)[80:200, 100:220].std() < 2
