"""No option is ignored in silence."""

import itertools

import click
import pytest

from irisdex.cli import main, options

COMMANDS = {name: main.get_command(None, name) for name in main.list_commands(None)}
SINGLE = [
    (name, option.opts)
    for name, command in COMMANDS.items()
    for option in command.params
    if isinstance(option, click.Option) and not (option.multiple or option.is_flag)
]


def test_help_groups_the_commands_by_job(run):
    sections = run("--help").stdout.split("\n\n")
    [searching] = (text for text in sections if text.startswith("Enrol and search:"))
    assert "identify" in searching and "backup" not in searching


def test_no_option_of_any_command_replaces_its_earlier_value(run):
    assert len(SINGLE) > 80
    for name, spellings in SINGLE:
        result = run(name, "a", spellings[0], "1", "b", spellings[-1], "2", status=2)
        assert "takes one value, got '1' and '2'" in result.stderr, (name, spellings)
    result = run("compare", "a", "b", "--normalise", "--no-normalise", status=2)
    assert "takes one value" in result.stderr


def test_what_only_looks_repeated_is_taken(run, codes, gallery):
    source = codes("set.npz", {"--id": 0})
    run("enroll", gallery, source, "--eye", "L", "--eye=L", "--id", "--eye")
    run("identify", gallery, source, "--among", "--eye", "--among", "--eye", "--json", "--json")
    assert "not enrolled" in run("remove", gallery, "--", "--capture", "--capture", status=2).stderr


@pytest.mark.parametrize("order", list(itertools.permutations(["x=c", "a=b", "c=b"])))
def test_merged_ids_join_through_any_chain(order):
    merge = options._labelled_source((), [",".join(order[:2]), order[2]], [], []).merge
    assert {merge.get(id, id) for id in "xabc"} == {order[0][0]}


@pytest.mark.parametrize(
    "option",
    [
        ("--features", "wavelet"),
        ("--scales", 2),
        ("--mask-pattern", "none"),
        ("--id-column", "subject"),
    ],
)
def test_an_option_for_another_kind_of_file_is_refused(run, codes, gallery, tmp_path, option):
    source, out = codes("set.npz", {"ada/L/1": 0}), tmp_path / "out"
    run("enroll", gallery, source)
    for arguments in [
        ("enroll", gallery, source),
        ("identify", gallery, source),
        ("candidates", gallery, source),
        ("verify", gallery, "ada", source),
        ("compare", source, source),
        ("encode", source, "-o", out),
        ("evaluate", source, "--out", out),
        ("reproduce", "incremental", source, "--out", out),
    ]:
        assert option[0] in run(*arguments, *option, status=2).stderr.splitlines()[-1]


def test_options_that_have_nothing_to_act_on(run, codes, gallery, tmp_path, monkeypatch):
    source, cluster = codes("set.npz", {"ada/L/1": 0}), ("--scheduler", "unused")
    assert "only if it has --shards" in run("enroll", gallery, source, *cluster, status=2).stderr
    run("enroll", gallery, source)
    for arguments, cause in [
        (("identify", gallery, source, "--id", "x"), "only --fuse"),
        (("candidates", gallery, source, "--pattern", "{id}/*"), "only --fuse"),
        (("identify", gallery, source, "--shared-sources", "-j", 2, *cluster), "--jobs"),
        (("evaluate", source, "--out", tmp_path / "out", "--images"), "--images"),
        (("compare", source, source, "--no-normalise", "--false-match-rate", 0.1), "normalised"),
        (("dedupe", gallery, "--threshold", 0.3, "--possible"), "no near misses"),
    ]:
        assert cause in run(*arguments, status=2).stderr
    assert "--eye is not used" in run("identify", gallery, source, "--eye", "L").stderr
    assert "--scheduler is not used" in run("info", gallery, *cluster).stderr
    monkeypatch.setenv("IRISDEX_SCHEDULER", "unused")
    assert run("info", gallery).stderr == ""
