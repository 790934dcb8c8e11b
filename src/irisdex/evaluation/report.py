"""An `Evaluation` as JSON and as one self-contained web page."""

from __future__ import annotations

import dataclasses
import functools
import json
import math
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from irisdex.evaluation import charts
from irisdex.evaluation.results import EncoderComparison, Evaluation
from irisdex.formats.files import FilePath, make_folder, writing

FILES = ("report.json", "report.html")

Result = Evaluation | EncoderComparison


def to_json(evaluation: Result) -> str:
    """One JSON object, whose keys are the field names of `Evaluation` or `EncoderComparison`."""
    return json.dumps(dataclasses.asdict(evaluation), allow_nan=False)


def to_html(
    evaluation: Result,
    *,
    title: str = "",
    images: Mapping[str, FilePath] | None = None,
    outlines_only: bool = False,
) -> str:
    """A page that runs no script and loads nothing.

    Parameters
    ----------
    title : str
        Names the data set.
    images : mapping of a capture's name to its image file, optional
        Shows the worst pairs, suspected errors and refused captures, with the boundaries and the
        mask that the encoder found. The page then holds biometric data.
    outlines_only : bool
        Draws those boundaries and masks on a blank ground, so that the page holds no eye.
    """
    import jinja2

    pages = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, "pages"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    pages.filters.update(
        percent=percent, whole="{:,}".format, brief=brief, one_in=one_in, points=points
    )
    files = images or {}

    @functools.cache
    def picture(name: str, encoder: str | None) -> str | None:
        if name not in files:
            return None
        from irisdex.evaluation.pictures import thumbnail  # loads OpenCV

        return thumbnail(files[name], name, encoder, outlines_only)

    pages.globals.update(
        picture=picture,
        charts_of=_all_charts,
        warnings_of=warnings_of,
        size=(charts.WIDTH, charts.HEIGHT),
    )
    compared = evaluation if isinstance(evaluation, EncoderComparison) else None
    evaluations = evaluations_of(evaluation)
    pictures = "outlines" if outlines_only else "eyes"
    return pages.get_template("report.html.jinja").render(
        title=title,
        pictures=pictures if files else None,
        evaluations=evaluations,
        encoders=compared and compared.encoders,
        overlaid_det=compared and charts.overlaid_trade_off(evaluations),
    )


def save_report(
    evaluation: Result,
    folder: FilePath,
    *,
    title: str = "",
    images: Mapping[str, FilePath] | None = None,
    outlines_only: bool = False,
) -> Path:
    """Write ``report.json`` and ``report.html`` in `folder`, and return the page's path."""
    figures, page = (make_folder(folder) / name for name in FILES)
    with writing(figures) as file:
        file.write(to_json(evaluation).encode() + b"\n")
    html = to_html(evaluation, title=title, images=images, outlines_only=outlines_only)
    with writing(page) as file:
        # File names that are not valid Unicode must not cost the user a long run.
        file.write(html.encode(errors="backslashreplace"))
    return page


def evaluations_of(result: Result) -> dict[str, Evaluation]:
    """Each encoder's, by name."""
    if isinstance(result, EncoderComparison):
        return result.evaluations
    return {result.dataset.encoder or "unnamed": result}


def warnings_of(evaluation: Evaluation) -> Iterator[str]:
    """What a reader must know before trusting the figures."""
    suspects = evaluation.suspected_label_errors
    mixed = {suspect.classes[0] for suspect in suspects if suspect.kind in ("split", "misfiled")}
    if 2 * len(mixed) > evaluation.dataset.classes:
        yield (
            "Most classes hold captures that do not match one another. If the captures are good, "
            "check that each class is one eye."
        )
    if any(count.exceeded for count in evaluation.false_matches.by_rate):
        yield (
            "There are more false matches than promised. Unless labels are wrong, the default "
            "decision is not safe for these codes: pin a threshold."
        )
    if unplaced := evaluation.misses.refused_without_id:
        yield f"Inputs that failed and have no id are not counted as misses: {unplaced:,}."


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


def one_in(rate: float) -> str:
    """Such as "1 in 10,000"."""
    return f"1 in {float(f'{1 / rate:.6g}'):,.0f}"


def points(difference: float) -> str:
    """A difference between two rates, in percentage points."""
    return f"{100 * difference:+.2f}"


def _all_charts(evaluation: Evaluation) -> dict[str, charts.Chart]:
    pairs, searches = evaluation.verification, evaluation.open_set
    trials = pairs.impostor.count, pairs.genuine.count
    threshold = pairs.at_threshold.threshold or 0.0
    return {
        "det": charts.trade_off(
            "Detection error trade-off (DET)",
            ("False match rate (FMR)", "False non-match rate (FNMR)"),
            trials,
            pairs.det,
            pairs.at_threshold,
        ),
        "scores": charts.score_histograms(pairs.genuine, pairs.impostor, threshold),
        "rates": charts.error_rates(pairs.det, max(trials), threshold),
        "cmc": charts.cumulative_match(evaluation.closed_set.cmc),
        "open_det": charts.trade_off(
            "Open-set DET",
            ("False positive identification rate (FPIR)", "False negative rate (FNIR)"),
            (searches.non_mated_searches, searches.mated_searches),
            searches.det,
            searches.at_threshold,
        ),
    }
