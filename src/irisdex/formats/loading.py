"""Telling what a file holds from its content, and loading any kind of template."""

from __future__ import annotations

from enum import Enum, auto
from pathlib import Path
from typing import BinaryIO

import numpy as np

from irisdex.errors import InputError
from irisdex.formats import iso, masek, npy, open_iris, sets, usit
from irisdex.formats.decoding import NotAnImageError
from irisdex.formats.files import FilePath, as_path, read_all, reading
from irisdex.formats.masks import NO_MASKS, MaskRule, masks_near
from irisdex.templates import Templates

MAX_TEMPLATE_BYTES = 256 << 20


class Content(Enum):
    """What a file holds."""

    IMAGE = auto()
    SET = auto()
    ARRAY = auto()
    OPEN_IRIS = auto()
    MASEK = auto()
    USIT = auto()


_MAGICS = {
    iso.MAGIC: Content.IMAGE,
    sets.MAGIC: Content.SET,
    npy.MAGIC: Content.ARRAY,
    masek.MAGIC: Content.MASEK,
}
_PICKLES = tuple(bytes([0x80, protocol]) for protocol in range(2, 6))


def content_of(path: FilePath) -> Content:
    """What a file holds, whatever its name. Raises for one that irisdex cannot read."""
    with reading(path) as stream:
        head = stream.read(256)
        for magic, content in _MAGICS.items():
            if head.startswith(magic):
                picture = content is Content.ARRAY and npy.is_picture(stream)
                return Content.IMAGE if picture else content
        if open_iris.is_json(head):
            return Content.OPEN_IRIS
        if head.startswith(_PICKLES):
            raise InputError("is a Python pickle, which irisdex never loads")
        try:
            return Content.USIT if usit.is_code(stream) else Content.IMAGE
        except NotAnImageError as error:
            raise InputError(
                "not an image or a template in any format that irisdex reads"
            ) from error


def load(
    source: FilePath | object,
    *,
    mask: FilePath | None = None,
    mask_pattern: str | None = None,
    scales: int = 1,
) -> Templates:
    """Read a template set or another tool's templates.

    Parameters
    ----------
    source : path, open-iris template or bit array
        A template set, open-iris JSON, a Masek ``.mat``, a USIT code image or a ``.npy``
        array; the content decides. In memory: an open-iris ``IrisTemplate``, its serialised
        dictionary, a pipeline's output, a list of these, or an array as `Templates` takes.
    mask : path, optional
        The mask file of a USIT code or a ``.npy`` array.
    mask_pattern : str, optional
        Finds that file instead, such as ``"*.png=*_mask.png"``; ``"none"`` if there is none.
        By default ``x_code.png`` has its mask in ``x_mask.png``, and a code with no masks
        near it has none.
    scales : int, default 1
        Filter scales in a Masek template, which its file does not record.
    """
    rule = MaskRule(mask_pattern)
    in_memory = isinstance(source, np.ndarray) or open_iris.is_template(source)
    content = None if in_memory else content_of(as_path(source))
    if mask is not None and content not in (Content.ARRAY, Content.USIT):
        raise InputError("mask goes only with the path of a USIT code or of a .npy array")
    if content is None:
        return Templates(source) if isinstance(source, np.ndarray) else open_iris.convert(source)
    path = as_path(source)
    if content is Content.SET:
        return sets.read_set(path).templates
    with reading(path) as stream:
        if content is Content.IMAGE:
            raise InputError("is an image, not a template: give it to irisdex.encode")
        if content is Content.OPEN_IRIS:
            return open_iris.read(read_all(stream, MAX_TEMPLATE_BYTES, "a JSON file"))
        if content is Content.MASEK:
            return masek.read(read_all(stream, MAX_TEMPLATE_BYTES, "a MATLAB file"), scales)
        return _with_mask(stream, content, mask or _mask_file(path, content, rule))


def _mask_file(code: Path, content: Content, rule: MaskRule) -> Path | None:
    mask = rule.mask_of(code)
    if mask is not None and mask.exists():
        return mask
    optional = rule.text is None and (content is Content.ARRAY or not masks_near(code))
    if optional or rule.text == NO_MASKS:
        return None
    raise InputError(
        f"found no mask for this code{f' at {mask}' if mask else ''}: give a mask pattern "
        f"such as '*.png=*_mask.png', or '{NO_MASKS}' if there are no masks"
    )


def _with_mask(stream: BinaryIO, content: Content, mask: FilePath | None) -> Templates:
    read, encoder = (
        (usit.read_bits, usit.ENCODER) if content is Content.USIT else (npy.read_array, None)
    )
    codes = read(stream)
    if mask is None:
        return Templates(codes, encoder=encoder)
    with reading(mask) as mask_stream:
        masks = read(mask_stream)
    return Templates(codes, masks, encoder=encoder)
