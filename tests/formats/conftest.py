import base64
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


class Containers:
    """Builds the records that wrap iris images, from their published layouts."""

    @staticmethod
    def tlv(tag, *parts):
        body = b"".join(parts)
        length = bytes([len(body)]) if len(body) < 128 else b"\x83" + len(body).to_bytes(3)
        return bytes.fromhex(tag) + length + body

    def iso_39794(self, *images, image_tag="88"):
        """From (eye, horizontal orientation, vertical orientation, image file)."""
        tlv, blocks = self.tlv, []
        for eye, horizontal, vertical, data in images:
            fields = [tlv("80", bytes([eye])), tlv("a1", tlv("80", b"\2")), tlv("82", b"\x08")]
            fields += [tlv("a3", tlv("80", b"\2")), tlv("84", bytes([horizontal]))]
            fields += [tlv("85", bytes([vertical])), tlv("86", b"\0")]
            fields += [tlv("a7", tlv("80", b"\x07\xe3"))]
            fields += [tlv("88", b"\1\0")] if image_tag == "89" else []
            quality = tlv("ab", tlv("30", tlv("a0", tlv("80", b"\1"))))
            blocks.append(tlv("30", *fields, tlv(image_tag, data), quality))
        return tlv("66", tlv("a0", tlv("80", b"\3"), tlv("81", b"\x07\xe3")), tlv("a1", *blocks))

    def dg4(self, *entries, group="76"):
        """From (modality, subtype, data block)."""
        tlv, templates = self.tlv, []
        for modality, subtype, block in entries:
            header = tlv("a1", tlv("81", bytes([modality])), tlv("82", bytes([subtype])))
            wrapped = tlv("7f2e", tlv("a1", block)) if block[:1] == b"f" else tlv("5f2e", block)
            templates.append(tlv("7f60", header, wrapped))
        return tlv(group, tlv("7f61", tlv("02", bytes([len(entries)])), *templates))

    @staticmethod
    def cbeff(*entries, encode=base64.b64encode):
        """From (type, subtype, data block, further XML)."""
        records = "".join(
            f"<BIR><BDBInfo><Format><Type>9</Type></Format><Type>{kind}</Type><Subtype>{side}"
            f"</Subtype></BDBInfo><BDB>{encode(block).decode()}</BDB>{''.join(more)}</BIR>"
            for kind, side, block, *more in entries
        )
        namespace = "http://standards.iso.org/iso-iec/19785/-3/ed-2/"
        return f'<?xml version="1.0"?>\n<BIR xmlns="{namespace}">{records}</BIR>'.encode()

    @staticmethod
    def ansi_nist(*records, digits=3):
        """From (type, {field: value}), or (type, bytes) for the binary types."""

        def build(kind, fields):
            if isinstance(fields, bytes):
                return struct.pack(">I", len(fields) + 4) + fields
            body = b"".join(
                b"\x1d%d.%0*d:" % (kind, digits, number)
                + (value if isinstance(value, bytes) else str(value).encode())
                for number, value in fields.items()
            )
            start = b"%d.%0*d:" % (kind, digits, 1)
            return start + b"%07d" % (len(start) + 7 + len(body) + 1) + body + b"\x1c"

        listed = [f"1\x1f{len(records)}", *(f"{kind}\x1f01" for kind, _ in records)]
        first = build(1, {2: "0500", 3: "\x1e".join(listed)})
        return first + b"".join(build(*record) for record in records)

    @staticmethod
    def nist_015(eye, data, *, code=2, kind=1, boundary=b""):
        image = struct.pack(">I", len(data)) + bytes(11 + 3 + 12 + 24)
        image += (struct.pack(">H", len(boundary)) + boundary) * 2 + data
        rest = struct.pack(">HBHHHHHHBB16xBH", 0, 1, 46, 0, 0, code, 40, 24, 8, 0, eye, 1) + image
        return b"IIR\0" + b"015\0" + struct.pack(">BI", kind, 13 + len(rest)) + rest


@pytest.fixture(scope="session")
def containers():
    return Containers()
