"""Which column of a manifest holds what, from its headings."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from irisdex.errors import InputError
from irisdex.sources.options import Options

ASK_WHICH_ID = "say which is the person with --id-column (in Python, id_column=)"

# These match a heading without its capitals, spaces and punctuation.
_NUMBER = "(id|no|nr|num|number|code)"
_PEOPLE = (
    "(person|subject|identity|individual|participant|patient|volunteer|employee|staff|student"
    "|member|citizen|resident|applicant|customer|user)"
)
_PATH = re.compile("path|file|filename|filepath|image|imagepath|imagefile")
_EYE = re.compile("eye|side|eyeside|eyelabel|laterality|leftright|lr")
_ID = re.compile(f"id|person|subject|{_PEOPLE}{_NUMBER}")
_PERSON_HINT = re.compile(f"{_PEOPLE}(name)?|(full|sur|last|family)?name|(label|class)(id)?|uin")


class Columns(NamedTuple):
    """Positions in a manifest's rows."""

    path: int
    id: int
    eye: int | None
    attributes: dict[str, int] | None  # by heading, if any were asked for
    person_hints: list[int]  # not taken for the id, but may show that the id is no person's

    @classmethod
    def of(cls, header: Sequence[str], options: Options) -> Columns:
        """The columns of a row that `is_header` accepts. Raises where two could be the same."""
        if options.id_column is None:
            ids, hints = _matching(header, _ID), _matching(header, _PERSON_HINT)
        else:
            ids, hints = _headed(header, options.id_column), []
        same_heading = len({header[at] for at in ids}) == 1
        person = _only(header, ids, "id", "rename all but one" if same_heading else ASK_WHICH_ID)
        paths = _headed(header, "path") or _matching(header, _PATH)
        eyes = _headed(header, "eye") or _matching(header, _EYE)
        path, eye = _only(header, paths, "path"), _only(header, eyes, "eye") if eyes else None
        attributes = _attributes(header, options.attributes, taken=(path, person, eye))
        return cls(path, person, eye, attributes, [at for at in hints if at != person])


def is_header(cells: Sequence[str], id_column: str | None) -> bool:
    """Whether a row names a path and an id column."""
    ids = _matching(cells, _ID) if id_column is None else _headed(cells, id_column)
    return bool(ids and _matching(cells, _PATH))


def _attributes(
    header: Sequence[str], wanted: bool | Sequence[str], taken: Sequence[int | None]
) -> dict[str, int] | None:
    if not wanted:
        return None
    if isinstance(wanted, bool):
        wanted = [
            text.strip() for at, text in enumerate(header) if at not in taken and text.strip()
        ]
    columns = {}
    for name in wanted:
        if not (places := _headed(header, name)):
            raise InputError(f"has no column {name!r}, only {', '.join(map(repr, header)):.200}")
        columns[name] = _only(header, places, f"attribute {name!r}")
    return columns


def _only(
    header: Sequence[str], places: Sequence[int], role: str, advice: str = "rename all but one"
) -> int:
    if len(places) > 1:
        rivals = " and ".join(repr(header[at]) for at in places)
        raise InputError(f"the columns {rivals} could each be the {role}: {advice}")
    return places[0]


def _matching(header: Sequence[str], spellings: re.Pattern[str]) -> list[int]:
    return [at for at, heading in enumerate(header) if spellings.fullmatch(_key(heading))]


def _headed(header: Sequence[str], name: str) -> list[int]:
    """The columns with this very heading, or else with it in another spelling."""
    exact = [at for at, heading in enumerate(header) if heading.strip() == name]
    return exact or [at for at, heading in enumerate(header) if _key(heading) == _key(name) != ""]


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())
