import io
import os
import struct
import zlib

import cv2
import numpy as np
import pytest
from PIL import Image, ImageOps
from PIL.TiffImagePlugin import AppendingTiffWriter

import irisdex
from irisdex import synthetic
from irisdex.formats import image_record, read_captures, read_image, to_grey

LOSSLESS = ["png", "bmp", "tiff", "pgm", "jp2", "j2k", "gif"]


@pytest.mark.parametrize("suffix", LOSSLESS)
def test_lossless_formats_give_the_pixels_under_any_name(tmp_path, pixels, suffix):
    Image.fromarray(pixels).save(tmp_path / f"eye.{suffix}")
    odd = (tmp_path / f"eye.{suffix}").rename(tmp_path / "øye 虹膜.JPG")
    assert np.array_equal(read_image(odd), pixels)


@pytest.mark.parametrize("suffix", ["png", "tiff"])
@pytest.mark.parametrize("mode", ["P", "LA", "RGB", "RGBA"])
def test_colour_modes(tmp_path, pixels, mode, suffix):
    image = Image.fromarray(pixels).convert(mode)
    if mode == "P":  # an index is not a grey value
        image = Image.fromarray(255 - pixels).convert("P")
        image.putpalette([value for value in range(255, -1, -1) for _ in "RGB"])
    image.save(tmp_path / f"eye.{suffix}")
    assert np.array_equal(read_image(tmp_path / f"eye.{suffix}"), pixels)
    assert np.array_equal(to_grey(image), pixels)


@pytest.mark.parametrize("bits", [10, 12, 14, 16])
@pytest.mark.parametrize(
    ("suffix", "channels"),
    [
        *[(suffix, 1) for suffix in ("png", "tiff", "pgm", "jp2")],
        *[(suffix, 3) for suffix in ("png", "tiff", "ppm", "jp2")],
        *[(suffix, 4) for suffix in ("png", "tiff")],
    ],
)
def test_deep_images_keep_their_contrast(tmp_path, pixels, bits, suffix, channels):
    pixels = np.tile(pixels, (3, 2))  # OpenCV writes no smaller JPEG 2000
    deep = np.round(pixels * ((2**bits - 1) / 255)).astype(np.uint16)
    planes = [deep, deep, deep, np.full_like(deep, 65535)][:channels]
    lossless = [cv2.IMWRITE_JPEG2000_COMPRESSION_X1000, 1000] * (suffix == "jp2")
    assert cv2.imwrite(str(tmp_path / f"eye.{suffix}"), np.dstack(planes), lossless)
    assert np.array_equal(read_image(tmp_path / f"eye.{suffix}"), pixels)


STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: np.transpose,
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).T,
    8: lambda a: np.rot90(a, -1),
}


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(tmp_path, pixels, image_bytes, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    options = {"quality": 100} if kind == "JPEG" else {}
    stored = np.ascontiguousarray(STORED[orientation](pixels))
    (tmp_path / "eye").write_bytes(image_bytes(stored, kind, exif=exif, **options))
    assert np.abs(read_image(tmp_path / "eye") - pixels.astype(int)).max() <= 2 * (kind == "JPEG")


@pytest.mark.parametrize(
    "convert",
    [
        *[lambda a, t=t: a.astype(t) for t in ("i2", ">u2", "i4", "i8", "u8", "f2", "f4", "f8")],
        lambda a: a / 255,
        lambda a: (a / 255).astype(np.float32),
        lambda a: a / 127.5 - 1,
        lambda a: (a.astype(int) - 128).astype(np.int8),
        lambda a: a.astype(np.uint16) * 257,
        lambda a: a.astype(np.uint16) << 4,
        lambda a: a * 16.0,
        lambda a: a[..., None],
        lambda a: a[None],
        lambda a: np.stack([a, a, a]),
        lambda a: np.dstack([a, a, a, np.zeros_like(a)]),
        lambda a: np.dstack([a / 255] * 3),
        np.asfortranarray,
        np.ndarray.tolist,
    ],
)
def test_arrays(pixels, convert):
    grey = to_grey(convert(pixels))
    assert grey.dtype == np.uint8
    assert grey.flags.c_contiguous
    assert np.array_equal(grey, pixels)


def test_rgb_and_bgr_agree():
    colour = np.random.default_rng(0).integers(0, 256, (9, 9, 3), np.uint8)
    assert np.array_equal(to_grey(colour), to_grey(colour[..., ::-1]))
    assert np.abs(to_grey(colour) - colour @ [0.25, 0.5, 0.25]).max() <= 0.5


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros(9), "shape"),
        (np.zeros((0, 9)), "shape"),
        (np.zeros((9, 9, 9)), "shape"),
        (np.full((9, 9), np.nan), "finite"),
        (np.full((9, 9), np.inf), "finite"),
        (np.zeros((9, 9), complex), "real numbers"),
        (None, "real numbers"),
        ([[1, 2], [3]], "rectangular"),
        (np.broadcast_to(np.uint8(0), (10_000, 10_000)), "at most 80,000,000 pixels"),
    ],
)
def test_bad_arrays(array, cause):
    with pytest.raises(irisdex.InputError, match=cause):
        to_grey(array)


@pytest.mark.parametrize("kind", ["PNG", "JPEG", "BMP", "TIFF", "PPM", "JPEG2000", "WEBP"])
@pytest.mark.filterwarnings("ignore:::PIL.TiffImagePlugin")
@pytest.mark.parametrize("share", [0.02, 0.5, 0.9])
def test_cut_off_files_are_named(tmp_path, pixels, image_bytes, kind, share, capfd):
    data = image_bytes(pixels, kind)
    (tmp_path / "cut").write_bytes(data[: int(len(data) * share)])
    with pytest.raises(irisdex.InputError, match=r"cut: .*cut off"):
        read_image(tmp_path / "cut")
    assert capfd.readouterr().err == ""


def test_other_unreadable_files_are_named(tmp_path):
    (tmp_path / "empty.png").touch()
    (tmp_path / "text.png").write_text("<html>Not found</html>")
    causes = {"empty.png": "empty", "text.png": "not an image", "gone.png": "cannot be read"}
    if hasattr(os, "mkfifo"):
        os.mkfifo(tmp_path / "pipe")
        causes["pipe"] = "not a regular file"
    for name, cause in causes.items():
        with pytest.raises(irisdex.InputError, match=f"{name}: .*{cause}"):
            read_image(tmp_path / name)
    with pytest.raises(irisdex.InputError, match="folder"):
        read_image(tmp_path)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_huge_images_are_refused_from_their_header(tmp_path, pixels, image_bytes, side):
    data = bytearray(image_bytes(pixels))
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "huge.png").write_bytes(data)
    with pytest.raises(irisdex.InputError, match="at most 80,000,000 pixels"):
        read_image(tmp_path / "huge.png")


def test_lossy_copies_are_the_same_eye(tmp_path):
    eye = synthetic.eye_image(0)
    with irisdex.Gallery() as gallery:
        gallery.add(["ada"], irisdex.encode(eye))
        for name in ("a.jpg", "a.webp"):
            Image.fromarray(eye).convert("RGB").save(tmp_path / name, quality=70)
            assert gallery.identify(irisdex.encode(tmp_path / name))[0][0].id == "ada"


def tiff(samples, order="<", tags=None):
    """A plain TIFF of these samples, written without Pillow."""
    height, width, channels = np.atleast_3d(samples).shape
    data = samples.astype(samples.dtype.newbyteorder(order)).tobytes()
    fields = {256: width, 257: height, 258: 8 * samples.itemsize, 259: 1, 273: 8, 277: channels}
    fields |= {262: 1 if channels == 1 else 2, 278: height, 279: len(data)}
    fields |= {339: "uif".index(samples.dtype.kind) + 1, **(tags or {})}
    directory = b"".join(
        struct.pack(order + "HHIHH", tag, 3, 1, value, 0) for tag, value in sorted(fields.items())
    )
    header = (b"II" if order == "<" else b"MM") + struct.pack(order + "HI", 42, 8 + len(data))
    return header + data + struct.pack(order + "H", len(fields)) + directory + bytes(4)


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "negative",
    [
        lambda a: 255 - a,
        lambda a: 65535 - a * np.uint16(257),
        lambda a: 65535 - (a.astype(np.uint16) << 4),
        lambda a: 4095 - (a.astype(np.uint16) << 4),
        lambda a: 1 - a.astype(np.float32) / 255,
    ],
)
@pytest.mark.parametrize("orientation", [1, 6])
def test_white_is_zero(pixels, negative, order, orientation):
    file = tiff(negative(STORED[orientation](pixels)), order, {262: 0, 274: orientation})
    assert np.array_equal(read_image(file), pixels)
    if order == "<":
        assert np.array_equal(to_grey(Image.open(io.BytesIO(file))), pixels)


@pytest.mark.parametrize("dtype", [np.int8, np.int16])
def test_signed_samples(pixels, dtype):
    assert np.array_equal(read_image(tiff((pixels.astype(int) - 128).astype(dtype))), pixels)


@pytest.mark.parametrize("orientation", STORED)
def test_deep_colour_is_turned_too(pixels, orientation):
    colour = np.dstack([pixels, pixels // 2, pixels // 3])
    stored = np.dstack([STORED[orientation](plane) for plane in np.moveaxis(colour, 2, 0)])
    deep = stored.astype(np.uint16) << 2
    exif = Image.Exif()
    exif[0x0112] = orientation
    chunk = b"eXIf" + exif.tobytes()[6:]
    chunk = struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    png = cv2.imencode(".png", deep[..., ::-1])[1].tobytes()
    for file in (tiff(deep, tags={274: orientation}), png[:33] + chunk + png[33:]):
        assert np.array_equal(read_image(file, colour=True), colour)
        assert np.array_equal(read_image(Image.open(io.BytesIO(file)), colour=True), colour)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "JPEG", "WEBP"])
@pytest.mark.parametrize("orientation", STORED)
def test_a_pillow_image_is_its_file(pixels, image_bytes, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    file = image_bytes(np.ascontiguousarray(STORED[orientation](pixels)), kind, exif=exif)
    wanted = read_image(file)
    assert wanted.shape == pixels.shape
    for use in (lambda image: image, lambda image: image.convert("RGB"), ImageOps.exif_transpose):
        image = use(Image.open(io.BytesIO(file)))
        assert np.array_equal(to_grey(image), wanted)
        assert np.array_equal(to_grey(image), wanted)  # the first call did not change it


@pytest.mark.parametrize("kind", ["TIFF", "PNG", "GIF"])
def test_every_page_is_an_image(pixels, image_bytes, kind):
    file = image_bytes(pixels, kind, save_all=True, append_images=[Image.fromarray(255 - pixels)])
    assert np.array_equal([page.pixels for page in read_captures(file)], [pixels, 255 - pixels])


def test_but_not_a_preview(pixels, image_bytes):
    small = Image.fromarray(pixels[::2, ::2])
    tiff = io.BytesIO()
    with AppendingTiffWriter(tiff) as pages:
        for page, is_preview in ((Image.fromarray(pixels), 0), (small, 1)):
            page.save(pages, "TIFF", tiffinfo={254: is_preview})
            pages.newFrame()
    for file in (tiff.getvalue(), image_bytes(pixels, "MPO", save_all=True, append_images=[small])):
        assert Image.open(io.BytesIO(file)).n_frames == 2
        assert read_image(file).shape == pixels.shape


def test_colour_is_kept_when_asked_and_through_a_record(pixels, image_bytes):
    colour = np.dstack([pixels, pixels // 2, pixels // 3])
    assert np.array_equal(read_image(image_bytes(colour), colour=True), colour)
    assert np.array_equal(read_image(image_bytes(colour)), to_grey(colour))
    assert np.array_equal(read_image(np.dstack([pixels] * 3), colour=True), pixels)
    for image, eye in ((colour, "L"), (pixels, "R"), (pixels, None)):
        (capture,) = read_captures(image_record(image, eye), colour=True)
        assert np.array_equal(capture.pixels, image)
        assert capture.eye == eye
