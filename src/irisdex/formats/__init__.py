"""Reading and writing files: template sets, other tools' templates, and images."""

from irisdex.formats.images import Capture, read_captures, read_image, to_grey
from irisdex.formats.loading import Content, content_of, load
from irisdex.formats.sets import Batch, count_templates, read_batches, save, save_batches

__all__ = [
    "Batch",
    "Capture",
    "Content",
    "content_of",
    "count_templates",
    "load",
    "read_batches",
    "read_captures",
    "read_image",
    "save",
    "save_batches",
    "to_grey",
]
