"""An `Evaluation` as JSON and as one self-contained web page."""

from __future__ import annotations

import base64
import dataclasses
import functools
import json
import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from irisdex import InputError
from irisdex.evaluation import _charts
from irisdex.evaluation.results import Evaluation
from irisdex.formats.files import FilePath, make_folder, writing

FILES = ("report.json", "report.html")

_THUMBNAIL_WIDTH = 240


def to_json(evaluation: Evaluation) -> str:
    """One JSON object, whose keys are the field names of `Evaluation`."""
    return json.dumps(dataclasses.asdict(evaluation), allow_nan=False)


def to_html(
    evaluation: Evaluation, *, title: str = "", images: Mapping[str, FilePath] | None = None
) -> str:
    """A page that runs no script and loads nothing.

    Parameters
    ----------
    title : str
        Names the data set.
    images : mapping of a capture's name to its image file, optional
        Shows the worst pairs and suspected errors as pictures. The page then holds biometric data.
    """
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(percent=percent, whole="{:,}".format, brief=brief)
    files = images or {}
    return pages.get_template("report.html.jinja").render(
        **vars(evaluation),
        title=title,
        warning=layout_warning(evaluation),
        charts=_all_charts(evaluation),
        size=(_charts.WIDTH, _charts.HEIGHT),
        picture=functools.cache(lambda name: _thumbnail(files[name]) if name in files else None),
    )


def save_report(
    evaluation: Evaluation,
    folder: FilePath,
    *,
    title: str = "",
    images: Mapping[str, FilePath] | None = None,
) -> Path:
    """Write ``report.json`` and ``report.html`` in `folder`, and return the page's path."""
    figures, page = (make_folder(folder) / name for name in FILES)
    with writing(figures) as file:
        file.write(to_json(evaluation).encode() + b"\n")
    with writing(page) as file:
        # File names that are not valid Unicode must not cost the user a long run.
        file.write(
            to_html(evaluation, title=title, images=images).encode(errors="backslashreplace")
        )
    return page


def layout_warning(evaluation: Evaluation) -> str | None:
    """Advice for the commonest mistake: folders that do not hold one eye each."""
    suspects = evaluation.suspected_label_errors
    mixed = {suspect.classes[0] for suspect in suspects if suspect.kind in ("split", "misfiled")}
    if 2 * len(mixed) <= evaluation.dataset.classes:
        return None
    return (
        "Most classes hold captures that do not match one another. Check that each class is one "
        "eye: the source must hold the people's folders, and left and right need folders named "
        "L and R, or a pattern that finds them in the name."
    )


def percent(rate: float | None) -> str:
    """Enough digits to tell a rate from 0% and from 100%."""
    if rate is None:
        return "n/a"
    gap = round(100 * min(rate, 1 - rate), 12)
    if gap <= 0:
        return f"{100 * rate:.0f}%"
    return f"{100 * rate:.{max(2, 1 - math.floor(math.log10(gap)))}f}%"


def brief(value: float) -> str:
    """Three significant digits or a whole number, never an exponent."""
    return (
        f"{value:,.0f}"
        if value >= 100
        else np.format_float_positional(value, 3, fractional=False, trim="-")
    )


def _all_charts(evaluation: Evaluation) -> dict[str, _charts.Chart]:
    pairs, searches = evaluation.verification, evaluation.open_set
    trials = pairs.impostor.count, pairs.genuine.count
    threshold = pairs.at_threshold.threshold or 0.0
    return {
        "det": _charts.trade_off(
            "Detection error trade-off (DET)",
            ("False match rate (FMR)", "False non-match rate (FNMR)"),
            trials,
            pairs.det,
            pairs.at_threshold,
        ),
        "scores": _charts.score_histograms(pairs.genuine, pairs.impostor, threshold),
        "rates": _charts.error_rates(pairs.det, max(trials), threshold),
        "cmc": _charts.cumulative_match(evaluation.closed_set.cmc),
        "open_det": _charts.trade_off(
            "Open-set DET",
            ("False positive identification rate (FPIR)", "False negative rate (FNIR)"),
            (searches.non_mated_searches, searches.mated_searches),
            searches.det,
            searches.at_threshold,
        ),
    }


def _thumbnail(path: FilePath) -> str | None:
    """A small JPEG in base64, or None if the file is no image."""
    import cv2

    from irisdex.formats.images import read_image

    try:
        image = read_image(path)
    except InputError:
        return None
    height = max(1, round(len(image) * _THUMBNAIL_WIDTH / image.shape[1]))
    small = cv2.resize(image, (_THUMBNAIL_WIDTH, height), interpolation=cv2.INTER_AREA)
    jpeg = cv2.imencode(".jpg", small, [cv2.IMWRITE_JPEG_QUALITY, 80])[1]
    return base64.b64encode(jpeg.tobytes()).decode()
