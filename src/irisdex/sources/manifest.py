"""CSV manifests of path, id and eye, as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from irisdex.errors import InputError
from irisdex.formats.files import read_all, reading
from irisdex.sources.records import Entry, Failure
from irisdex.templates import eye_label

SUFFIXES = (".csv", ".tsv", ".txt")
MAX_BYTES = 1 << 30

_DELIMITERS = ",;\t|"
_HEADER_WITHIN = 100
# The first of each stands wherever it is present; otherwise there must be one candidate.
_COLUMNS = {
    "path": ("path", "file", "filename", "filepath", "image", "imagepath", "imagefile"),
    "id": ("id", "person", "personid", "subject", "subjectid"),
    "eye": ("eye", "side", "eyeside"),
}
_ROUNDED = re.compile(r"\d([.,]\d+)?E\+\d+")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|NAME\?|NUM!|DIV/0!|NULL!|#+)")
_NO_EYE = ("-", "u", "unknown", "none", "null", "na", "n/a", "nan")


def read_manifest(path: str) -> list[Entry | Failure]:
    """A manifest's rows. Relative paths start at the manifest's folder."""
    with reading(path) as stream:
        data = read_all(stream, MAX_BYTES, "a manifest")
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InputError(f"line {line} is not UTF-8: save the file as 'CSV UTF-8'") from error
        rows = list(_rows(path, text))
        if not rows:
            raise InputError("the manifest has no rows below its header")
    return _without_contradictions(rows)


def _rows(path: str, text: str) -> Iterator[Entry | Failure]:
    delimiter, start, header = _header(text)
    columns = _columns(header)
    folder = Path(path).parent
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for cells in reader:
            first_line, line = line + 1, reader.line_num
            if line <= start or not any(map(_cell, cells)) or cells == header:
                continue
            values = {
                name: _cell(cells[at]) if at < len(cells) else "" for name, at in columns.items()
            }
            try:
                if any(map(_cell, cells[len(header) :])):
                    raise InputError(
                        f"has {len(cells)} cells under {len(header)} headings; "
                        f"quote cells that hold {delimiter!r}"
                    )
                yield _entry(folder, **values)
            except InputError as error:
                yield Failure(path, f"line {first_line}: {error}")
    except csv.Error as error:
        raise InputError(f"line {line + 1} is not valid CSV ({error})") from error


def _header(text: str) -> tuple[str, int, list[str]]:
    """The delimiter, line and cells of the first row that names a path and an id column."""
    lines = io.StringIO(text, newline="")
    for number, line in zip(range(1, _HEADER_WITHIN + 1), lines, strict=False):
        for delimiter in _DELIMITERS:
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            keys = {_key(cell) for cell in cells}
            if keys & set(_COLUMNS["path"]) and keys & set(_COLUMNS["id"]):
                return delimiter, number, cells
    raise InputError("a manifest needs a header row with the columns path, id and optionally eye")


def _columns(header: list[str]) -> dict[str, int]:
    keys = [_key(cell) for cell in header]
    columns = {}
    for name, spellings in _COLUMNS.items():
        wanted = (name,) if name in keys else spellings
        places = [at for at, key in enumerate(keys) if key in wanted]
        if len(places) > 1:
            rivals = " and ".join(repr(header[at]) for at in places)
            raise InputError(f"the columns {rivals} could each be the {name}: rename all but one")
        if places:
            columns[name] = places[0]
    return columns


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _cell(text: str) -> str:
    value = text.strip().strip("\u200b\ufeff")
    # Spreadsheet users keep leading zeros by writing ="007".
    return value[2:-1] if value.startswith('="') and value.endswith('"') else value


def _entry(folder: Path, path: str, id: str, eye: str = "") -> Entry:
    if not path or not id:
        raise InputError(f"has no id for {path!r}" if path else f"has no path for the id {id!r}")
    if _ROUNDED.fullmatch(id) or _SPREADSHEET_ERROR.fullmatch(id):
        raise InputError(f"a spreadsheet has spoilt the id {id!r}: format that column as text")
    if any(mark in path + id for mark in "\r\n\0"):
        raise InputError("a path or id holds a line break or NUL; is a quotation mark missing?")
    name = Path(path.replace("\\", "/"))
    side = None if eye.lower() in _NO_EYE else eye_label(eye)
    return Entry(str(folder / name), name.as_posix(), id.replace("\xa0", " "), side, stated=True)


def _without_contradictions(rows: list[Entry | Failure]) -> list[Entry | Failure]:
    """Each file once. One that is listed under two ids, or as both eyes, is a failure."""
    kept: dict[object, Entry | Failure] = {}
    for at, row in enumerate(rows):
        if isinstance(row, Failure):
            kept[at] = row
            continue
        key = os.path.normpath(row.path)
        first = kept.setdefault(key, row)
        if isinstance(first, Entry) and (first.id, first.eye) != (row.id, row.eye):
            ways = " and as ".join(f"{e.id!r} {e.eye or ''}".strip() for e in (first, row))
            kept[key] = Failure(row.path, f"the manifest lists this file as {ways}")
    return list(kept.values())
