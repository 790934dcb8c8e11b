import csv
import io

import numpy as np
import pytest
from PIL import Image

import irisdex
from irisdex import synthetic
from irisdex.formats import read_captures, read_image

UNKNOWN, RIGHT, LEFT = 0, 1, 2


@pytest.fixture
def read(tmp_path):
    def captures(record):
        (tmp_path / "record").write_bytes(record)
        return read_captures(tmp_path / "record")

    return captures


@pytest.mark.parametrize("qualities", [0, 3])
def test_every_representation_of_2011(read, record_2011, pixels, image_bytes, qualities):
    captures = read(
        record_2011(
            (RIGHT, 2, 0, 40, 24, 8, pixels.tobytes()),
            (LEFT, 14, 0, 40, 24, 8, image_bytes(pixels)),
            (UNKNOWN, 10, 0, 40, 24, 8, image_bytes(pixels, "JPEG2000")),
            (LEFT, 2, 0, 40, 24, 12, (pixels.astype(int) << 4).astype(">u2").tobytes()),
            (LEFT, 4, 0, 40, 24, 24, pixels.repeat(3).tobytes()),
            (LEFT, 4, 0, 40, 24, 8, pixels.repeat(3).tobytes()),
            qualities=qualities,
        )
    )
    assert [capture.eye for capture in captures] == ["R", "L", None, "L", "L", "L"]
    assert all(np.array_equal(capture.pixels, pixels) for capture in captures)


def test_every_image_of_2005(read, record_2005, pixels):
    images = [pixels, 255 - pixels, pixels[::-1]]
    first, second, third = (image.tobytes() for image in images)
    captures = read(record_2005((LEFT, [first, second]), (RIGHT, [third])))
    assert [capture.eye for capture in captures] == ["L", "L", "R"]
    assert np.array_equal([capture.pixels for capture in captures], images)


@pytest.mark.parametrize(
    ("properties", "axes"), [(0b0101, ()), (0b0110, 1), (0b1001, 0), (0b01001010, (0, 1))]
)
def test_flipped_images_are_turned_back(read, record_2005, record_2011, pixels, properties, axes):
    stored = np.flip(pixels, axes).tobytes()
    for record in (
        record_2011((LEFT, 2, properties, 40, 24, 8, stored)),
        record_2005((LEFT, [stored]), properties=properties),
    ):
        assert np.array_equal(read(record)[0].pixels, pixels)


def test_what_cannot_be_read_is_named(read, record_2005, record_2011, pixels):
    good = record_2011((LEFT, 2, 0, 40, 24, 8, pixels.tobytes()))
    for cause, record in {
        "claims a raw image of 60000 x 60000": record_2011((LEFT, 2, 0, 60000, 60000, 8, b"abc")),
        "claims 4,294,967,295 bytes, and 960 are left": good[:69] + b"\xff" * 4 + good[73:],
        "version 010, 013, 015 or 020, got '030'": good.replace(b"020", b"030", 1),
        "no image": record_2011(),
        "eye label": record_2011((7, 2, 0, 1, 1, 8, b"a")),
        "at most 1000 images": record_2011(*[(LEFT, 2, 0, 1, 1, 8, b"a")] * 1001),
        "polar": record_2005((LEFT, [pixels.tobytes()]), polar=1),
        "JPEG-LS": record_2005((LEFT, [b"abc"]), code=10),
    }.items():
        with pytest.raises(irisdex.InputError, match=f"record: .*{cause}"):
            read(record)


def test_a_record_cut_anywhere_is_refused(read, record_2005, record_2011):
    for record in (
        record_2011(*[(LEFT, 2, 0, 2, 2, 8, b"abcd")] * 2),
        record_2005((LEFT, [b"abcd"]), (RIGHT, [b"abcd"]), width=2, height=2),
    ):
        for length in range(4, len(record)):
            with pytest.raises(irisdex.InputError, match="cut off"):
                read(record[:length])


def test_encode_gives_each_eye_of_a_record(tmp_path, record_2011):
    eyes = {RIGHT: synthetic.eye_image(0), LEFT: synthetic.eye_image(1)}
    parts = [(eye, 2, 0, *image.shape[::-1], 8, image.tobytes()) for eye, image in eyes.items()]
    (tmp_path / "ada.iso").write_bytes(record_2011(*parts))
    templates = irisdex.encode(tmp_path / "ada.iso")
    assert templates.eyes == ("R", "L")
    assert np.array_equal(templates[1].codes, irisdex.encode(eyes[LEFT]).codes)
    with pytest.raises(irisdex.InputError, match="holds 2 images"):
        read_image(tmp_path / "ada.iso")


def test_records_of_mosip_and_nist(data):
    folder = data / "formats/iso"
    rows = list(csv.DictReader((folder / "expected.csv").read_text().splitlines()))
    assert rows
    for row in rows:
        captures = read_captures(folder / row["file"])
        assert len(captures) == sum(other["file"] == row["file"] for other in rows)
        pixels, eye = captures[int(row["representation"]) - 1]
        assert (eye, pixels.shape) == (
            row["eye"][0].upper(),
            (int(row["height"]), int(row["width"])),
        )
        raw = (folder / row["file"]).read_bytes()[int(row["image_offset"]) :]
        raw = raw[: int(row["image_length"])]
        if row["image_format"] != "raw":
            colour = np.asarray(Image.open(io.BytesIO(raw)).convert("RGB"))
            raw = (colour @ [0.25, 0.5, 0.25] + 0.5).astype(np.uint8).tobytes()
        assert pixels.tobytes() == raw
