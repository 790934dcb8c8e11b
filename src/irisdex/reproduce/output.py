"""Studies as files in a folder."""

from __future__ import annotations

import csv
import re
from collections.abc import Mapping
from pathlib import Path

from irisdex.errors import MissingExtraError
from irisdex.formats.files import FilePath
from irisdex.reproduce.bloom_tree import TreeStudy
from irisdex.reproduce.incremental import IncrementalStudy
from irisdex.reproduce.protocol import Row

Studies = Mapping[str, TreeStudy | IncrementalStudy]


def write_tables(studies: Studies, folder: FilePath) -> list[Path]:
    """Write one paper's studies, keyed by their features' names, to `table.csv` and others."""
    tables: dict[Path, list[Row]] = {}
    for given, study in studies.items():
        features = re.sub(r"^\W+", "", given)  # A spreadsheet would run a name such as =1+1.
        for name, rows in vars(study).items():
            if isinstance(rows, list):
                table = tables.setdefault(Path(folder, f"{name}.csv"), [])
                table.extend({"features": features, **row} for row in rows)
    Path(folder).mkdir(parents=True, exist_ok=True)
    for path, rows in tables.items():
        with path.open("w", encoding="utf-8", newline="") as file:
            writer = csv.DictWriter(file, list(rows[0]), lineterminator="\n")
            writer.writeheader()
            writer.writerows(rows)
    return list(tables)


def write_figures(studies: Studies, folder: FilePath) -> list[Path]:
    """Draw one paper's studies as PNG files. Needs the `plot` extra."""
    try:
        from irisdex.reproduce import figures
    except ImportError as error:
        raise MissingExtraError.needing("plot", "drawing the figures") from error
    Path(folder).mkdir(parents=True, exist_ok=True)
    paths = []
    for name, figure in figures.draw(studies):
        paths.append(Path(folder, f"{name}.png"))
        figure.savefig(paths[-1], dpi=110)
    return paths
