"""`irisdex demo`: the main job, on generated eyes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import click
import cv2

import irisdex
from irisdex import synthetic
from irisdex.cli import console, demo_service
from irisdex.cli.serve import port_option
from irisdex.formats.files import make_folder, writing

_SHOWN = 4


class _Picture(NamedTuple):
    """One picture of one eye. `person` is None for a stranger."""

    person: str | None
    identity: int
    number: int

    @property
    def label(self) -> str:
        return self.person or f"stranger-{self.identity + 1:02}"


class _DemoAnswer(NamedTuple):
    capture: _Picture
    text: str
    right: bool
    seconds: float | None


@click.command()
@click.option(
    "--people",
    type=click.IntRange(1, 10_000),
    default=20,
    show_default=True,
    metavar="N",
    help="People to enrol.",
)
@click.option(
    "--strangers",
    type=click.IntRange(0, 10_000),
    default=10,
    show_default=True,
    metavar="N",
    help="People who search without being enrolled.",
)
@click.option(
    "--seed", type=click.IntRange(0, 2**63), default=0, metavar="N", help="Chooses other eyes."
)
@click.option(
    "--save",
    metavar="DIR",
    help="Keep the images in DIR/people and DIR/probes, to try the other commands on.",
)
@click.option("--serve", is_flag=True, help="Serve the people instead, with cases to review.")
@port_option
def command(
    people: int, strangers: int, seed: int, save: str | None, serve: bool, port: int
) -> None:
    """Enrol generated eyes, identify fresh captures of them, and turn strangers away.

    The exit status is 1 if any answer is wrong.
    """
    if serve:
        if save is not None:
            raise click.UsageError("give --serve or --save, not both")
        demo_service.run(people, seed, port)
        return
    enrolments = [_Picture(f"person-{at + 1:02}", at, 0) for at in range(people)]
    probes = [capture._replace(number=1) for capture in enrolments]
    probes += [_Picture(None, people + at, 1) for at in range(strangers)]
    camera = _Camera(seed, save)
    console.say(
        "These eyes are generated, not real. Encoder, search and threshold are the real ones.", ""
    )

    with irisdex.Gallery() as gallery:
        with console.progress("Enrolling") as progress:
            for done, capture in enumerate(enrolments, 1):
                try:
                    gallery.add([capture.label], camera.encode(capture))
                except irisdex.NoIrisError as error:
                    console.complain(f"{capture.label} could not be enrolled: {error}")
                progress(done, people)
        console.say(
            f"Enrolled {console.counted(len(gallery), 'person', 'people')}, from one image each."
        )
        answers = []
        with console.progress("Identifying") as progress:
            for capture in probes:
                answers.append(_identify(gallery, camera, capture))
                progress(len(answers), len(probes))
        if len(gallery):
            console.say(
                f"Lower is more alike. Strangers seldom score under {gallery.threshold:.3f}."
            )

    _show("Fresh captures of these people", "identified", answers[:people])
    _show("Strangers", "turned away", answers[people:])
    if searches := [answer.seconds for answer in answers if answer.seconds is not None]:
        encode, search = (1000 * statistics.median(times) for times in (camera.seconds, searches))
        console.say(
            "", f"Median times: {encode:.1f} ms to encode an image, {search:.2f} ms to search."
        )
    if save is not None:
        console.say(f"The images are in {Path(save, 'people')} and {Path(save, 'probes')}.")
    if wrong := sum(not answer.right for answer in answers):
        console.complain(f"error: {wrong} of {len(answers)} answers were wrong")
        raise click.exceptions.Exit(console.SOME_FAILED)


class _Camera:
    """Makes each capture's picture, keeps it if asked to, and encodes it."""

    def __init__(self, seed: int, folder: str | None) -> None:
        self._seed = seed
        self._folder = None if folder is None else make_folder(folder)
        self.seconds: list[float] = []
        if self._folder and any((self._folder / part).exists() for part in ("people", "probes")):
            raise irisdex.InputError(f"{folder}: already holds people or probes; choose another")

    def encode(self, capture: _Picture) -> irisdex.Templates:
        image = synthetic.eye_image(capture.identity, capture.number, seed=self._seed)
        if self._folder is not None:
            part = "probes" if capture.number else "people"
            folder = make_folder(self._folder / part / capture.label)
            with writing(folder / f"{capture.number + 1}.png") as file:
                file.write(cv2.imencode(".png", image)[1].tobytes())
        start = time.perf_counter()
        template = irisdex.encode(image)
        self.seconds.append(time.perf_counter() - start)
        return template


def _identify(gallery: irisdex.Gallery, camera: _Camera, capture: _Picture) -> _DemoAnswer:
    try:
        probe = camera.encode(capture)
    except irisdex.NoIrisError as error:
        return _DemoAnswer(capture, f"refused: {error}", False, None)
    start = time.perf_counter()
    matches = gallery.identify(probe)[0]
    seconds = time.perf_counter() - start
    text = ", ".join(f"{match.id} (score {match.score:.3f})" for match in matches) or "no match"
    expected = [capture.person] if capture.person else []
    return _DemoAnswer(capture, text, [match.id for match in matches] == expected, seconds)


def _show(heading: str, outcome: str, answers: Sequence[_DemoAnswer]) -> None:
    """The first few answers, and every wrong one."""
    if not answers:
        return
    right = sum(answer.right for answer in answers)
    console.say("", f"{heading}: {right:,} of {len(answers):,} {outcome}")
    shown = [answer for at, answer in enumerate(answers) if at < _SHOWN or not answer.right]
    for answer in shown:
        mark = "" if answer.right else "  WRONG"
        console.say(f"  {answer.capture.label:<12} -> {answer.text}{mark}")
    if len(shown) < len(answers):
        console.say(f"  and {len(answers) - len(shown):,} more")
