"""Reading and writing files: template sets, other tools' templates, and images."""

from irisdex.formats.files import FilePath
from irisdex.formats.sets import Batch, read_batches, read_set, save, save_batches
from irisdex.templates import Templates

__all__ = ["Batch", "load", "read_batches", "save", "save_batches"]


def load(path: FilePath) -> Templates:
    return read_set(path).templates
