import io
import struct

import numpy as np
import pytest
from PIL import Image


@pytest.fixture
def pixels():
    """A small picture that no flip or turn maps onto itself, using all eight bits."""
    picture = np.random.default_rng(0).integers(0, 256, (24, 40), np.uint8)
    picture[0, :2] = 0, 255
    return picture


@pytest.fixture(scope="session")
def image_bytes():
    def encode(array, kind="PNG", **options):
        stream = io.BytesIO()
        Image.fromarray(array).save(stream, kind, **options)
        return stream.getvalue()

    return encode


@pytest.fixture(scope="session")
def record_2011():
    """Builds an ISO record from (eye, format code, properties, width, height, depth, data)."""

    def build(*images, qualities=1):
        body = b""
        for number, (eye, code, properties, width, height, depth, data) in enumerate(images, 1):
            rest = bytes(14) + bytes([qualities]) + bytes(5 * qualities)
            rest += struct.pack(">HBBBBHHB", number, eye, 1, code, properties, width, height, depth)
            rest += bytes(18) + struct.pack(">I", len(data)) + data
            body += struct.pack(">I", len(rest) + 4) + rest
        return b"IIR\0" + b"020\0" + struct.pack(">IHBB", 16 + len(body), len(images), 0, 1) + body

    return build


@pytest.fixture(scope="session")
def record_2005():
    """Builds an ISO record from (eye, [data, ...]) pairs."""

    def build(*eyes, code=2, properties=0, width=40, height=24, depth=8, polar=0):
        body = b""
        for eye, images in eyes:
            body += struct.pack(">BH", eye, len(images))
            for number, data in enumerate(images, 1):
                body += struct.pack(">HBHHI", number, 50, 0xFFFF, 0xFFFF, len(data)) + data
        header = struct.pack(">IHBHHH", 45 + len(body), 0, len(eyes), 45, properties, 0)
        header += struct.pack(">HHHBB", code, width, height, depth, polar) + bytes(16)
        return b"IIR\0" + b"010\0" + header + body

    return build
