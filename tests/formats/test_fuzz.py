"""Every reader either refuses a mangled file with an InputError or returns something usable.

IRISDEX_FUZZ_ROUNDS sets how many files to try for each format.
"""

import base64
import io
import json
import os
import random
import zipfile

import numpy as np
import pytest
import scipy.io
from PIL import Image

import irisdex
from irisdex import formats

pytestmark = pytest.mark.filterwarnings("ignore")  # decoders warn of what they are fed here

ROUNDS = int(os.environ.get("IRISDEX_FUZZ_ROUNDS", "250"))
EXTREMES = [b"\0\0\0\0", b"\xff\xff\xff\xff", b"\x7f\xff\xff\xff", b"\0\0\0\x80", b"-1", b"9" * 12]


def mangled(data, generator):
    data = bytearray(data)
    for _ in range(generator.choice([1, 1, 2, 5])):
        # Half of the changes go to the start, where the headers are.
        at = generator.randrange(generator.choice([min(len(data), 220), len(data)]) or 1)
        piece = generator.choice([generator.randbytes(1)] * 6 + EXTREMES)
        end = generator.choice([at + len(piece)] * 9 + [at, at + 9, len(data)])
        data[at:end] = piece
    return bytes(data)


def mangled_within(archive, generator):
    """Changes an array of a set and keeps the checksums right, so that the parser sees it."""
    stream = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(stream, "w") as new:
        victim = generator.choice(old.namelist())
        for name in old.namelist():
            content = old.read(name)
            new.writestr(name, mangled(content, generator) if name == victim else content)
    return stream.getvalue()


def written(write, *arguments, **options):
    stream = io.BytesIO()
    write(stream, *arguments, **options)
    return stream.getvalue()


@pytest.fixture
def seeds(tmp_path, pixels, image_bytes, record_2005, record_2011, containers):
    bits = pixels[:4, :16] > 127
    labels = {"names": ["a/L/1", "b"], "eyes": "L", "encoder": "x", "quality": {"q": [1, 2]}}
    irisdex.save(
        tmp_path / "set", irisdex.Templates([bits] * 2, [bits] * 2, **labels), ids=["a", "b"]
    )
    small, text = pixels[:8, :8], base64.b64encode(bytes(range(256)) * 8).decode()
    lists = [np.dstack([bits, bits]).astype(int).tolist()]
    matrices = {"template": bits * 1.0, "mask": bits}
    iso = record_2011((2, 2, 0, 8, 8, 8, small.tobytes()))
    newer = containers.iso_39794((1, 1, 2, image_bytes(small, "PPM")))
    raw = {3: 1, 6: 8, 7: 8, 11: "NONE", 12: 8, 16: "1\x1f2\x1f0", 999: small.tobytes()}
    long = irisdex.Templates([bits] * 3, names=["a", "b" * 3000, "c"])
    more = [Image.fromarray(small)]
    return {
        "cbeff": containers.cbeff(("Iris", "Left", iso), ("Iris", "Right", newer)),
        "dg4": containers.dg4((16, 2, iso), (16, 1, newer)),
        "39794": newer,
        "ansi-nist": containers.ansi_nist((4, b"abc"), (17, raw), (99, {999: iso})),
        "iso-015": containers.nist_015(1, image_bytes(small, "PPM"), code=6, boundary=b"01"),
        "hdbif-arrays": written(np.savez, np.ones((2, 24, 8), bool)),
        "long-name-arrays": written(irisdex.save, long),
        "pages": image_bytes(small, "TIFF", save_all=True, append_images=more),
        "frames": image_bytes(small, "GIF", save_all=True, append_images=[more[0].rotate(90)]),
        "TIFF-big-endian": image_bytes(small.astype(">u2"), "TIFF", tiffinfo={262: 1}).replace(
            b"\1\6\0\3\0\0\0\1\0\1", b"\1\6\0\3\0\0\0\1\0\0"
        ),
        "set": (tmp_path / "set").read_bytes(),
        "set-arrays": (tmp_path / "set").read_bytes(),
        "set-deflated": written(np.savez_compressed, codes=[bits], names=["a"]),
        "npy": written(np.save, bits),
        "mat": written(scipy.io.savemat, matrices),
        "mat-compressed": written(scipy.io.savemat, matrices, do_compression=True),
        "json": json.dumps({"iris_template": {"iris_codes": text, "mask_codes": text}}).encode(),
        "json-lists": json.dumps({"iris_codes": lists, "mask_codes": lists}).encode(),
        "usit": image_bytes(np.resize(pixels, (1, 1280)), "BMP"),
        "iso-2005": record_2005(
            (1, [small.tobytes()] * 2), (2, [small.tobytes()]), width=8, height=8
        ),
        "iso-2011": record_2011(
            (1, 2, 6, 8, 8, 8, small.tobytes()), (2, 14, 0, 8, 8, 8, image_bytes(small))
        ),
        **{kind: image_bytes(small, kind) for kind in ("PNG", "JPEG", "TIFF", "PPM", "JPEG2000")},
    }


def use(path):
    content = formats.content_of(path)
    if content is formats.Content.IMAGE:
        for pixels, eye in formats.read_captures(path):
            assert (pixels.ndim, pixels.dtype, eye in ("L", "R", None)) == (2, np.uint8, True)
        return
    templates = irisdex.load(path, mask_pattern="none")
    assert templates.codes.shape == templates.masks.shape == (len(templates.eyes), *templates.shape)
    if content is formats.Content.SET:
        assert len(list(formats.read_batches(path, 1))) == len(templates)


@pytest.mark.parametrize(
    "kind",
    [
        *(
            "set",
            "set-arrays",
            "set-deflated",
            "npy",
            "mat",
            "mat-compressed",
            "json",
            "json-lists",
        ),
        *("cbeff", "dg4", "39794", "ansi-nist", "iso-015", "hdbif-arrays", "long-name-arrays"),
        *("pages", "frames", "TIFF-big-endian"),
        *("usit", "iso-2005", "iso-2011", "PNG", "JPEG", "TIFF", "PPM", "JPEG2000"),
    ],
)
def test_mangled_files(tmp_path, seeds, kind):
    path, generator = tmp_path / "file", random.Random(kind)
    path.write_bytes(seeds[kind])
    use(path)
    refusals = []
    for _ in range(ROUNDS):
        path.write_bytes(
            (mangled_within if kind.endswith("-arrays") else mangled)(seeds[kind], generator)
        )
        try:
            use(path)
        except irisdex.InputError as error:
            refusals.append(str(error))
    assert refusals
    assert all(message.startswith(f"{path}: ") for message in refusals)
