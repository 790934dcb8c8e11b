import numpy as np
import pytest
from click.testing import CliRunner

from irisdex import synthetic
from irisdex.cli import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_demo_gets_every_answer_right():
    result = run("demo")
    assert result.exit_code == 0
    for words in ("generated", "20 of 20 identified", "10 of 10 turned away"):
        assert words in result.stdout


@pytest.mark.parametrize(
    "fault",
    [
        lambda draw, identity, capture: draw(identity % 2, capture),
        lambda draw, identity, capture: draw(identity + 9 * capture, capture),
        lambda draw, identity, capture: np.zeros((280, 320), np.uint8),
    ],
    ids=["stranger admitted", "member missed", "no iris"],
)
def test_demo_fails_when_an_answer_is_wrong(monkeypatch, fault):
    draw = synthetic.eye_image
    monkeypatch.setattr(synthetic, "eye_image", lambda *which, seed: fault(draw, *which))
    result = run("demo", "--people", 2, "--strangers", 1)
    assert result.exit_code == 1 and "WRONG" in result.stdout


def test_saved_images_suit_the_other_commands_and_are_never_overwritten(tmp_path):
    demo = "demo", "--people", 2, "--strangers", 1, "--save", tmp_path
    assert run(*demo).exit_code == 0
    assert run("enroll", tmp_path / "gallery", tmp_path / "people").exit_code == 0
    result = run("identify", tmp_path / "gallery", tmp_path / "probes", "--json")
    assert [line.count('"id"') for line in result.stdout.splitlines()] == [1, 1, 0]
    assert run(*demo).exit_code == 2
