"""Follows each page in docs/walkthroughs from an empty folder, and checks the output that it shows.

A ``console`` block holds commands, each after ``$ `` and followed by its output, standard error
included. One shell runs them all, so variables and background jobs last. A ``pycon`` block is a
doctest. In both, ``...`` stands for any text. Comments on the lines above a block say more:

    <!-- file: NAME -->     the block, in any language, is saved under this name
    <!-- figures vary -->   any number may stand for any other
    <!-- status 1 -->       the block's last command has this exit status, and not 0
    <!-- not run -->        for what a test cannot do, such as mounting a volume

$PORT holds a free port on this machine. With UPDATE_WALKTHROUGHS=1 in the environment, the
shown lines of ``console`` blocks get today's figures.
"""

import doctest
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

PAGES = sorted((Path(__file__).parents[2] / "docs" / "walkthroughs").glob("*.md"))

BLOCK = re.compile(r"^((?:<!--[^\n]*-->\n)*)```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
FIGURE = re.compile(r"[-+]?\d+(?:[.,]\d+)*")
PROGRESS = re.compile(r"[A-Z][\w ]*: [\d,]+ of [\d,]+( \w+)?\n")  # only a slow run prints these
END = "end of the command's output"
LOOSELY = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


@pytest.fixture
def shell(tmp_path, monkeypatch):
    """Runs a command in `tmp_path`, and gives its output and exit status."""
    if os.name != "posix" or not shutil.which("bash"):
        pytest.skip("the walk-throughs are written for bash")
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    bash = subprocess.Popen(
        ["bash"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=os.environ | {"PATH": path, "PORT": str(port), "PYTHONUNBUFFERED": "1"},
        start_new_session=True,
    )

    def run(command):
        print(f'{{ {command}\n}} </dev/null; echo "{END}$?"', file=bash.stdin, flush=True)
        output = ""
        for line in bash.stdout:
            text, ended, status = line.partition(END)
            output += "" if PROGRESS.fullmatch(text) else text
            if ended:
                return output, int(status)
        pytest.fail(f"the shell ended at: {command}\n{output}")

    with bash:
        yield run
        with suppress(ProcessLookupError):
            os.killpg(bash.pid, signal.SIGKILL)  # with the jobs that the page left running


def without_figures(text):
    return FIGURE.sub("0", text)


def agrees(shown, output, figures_vary):
    if figures_vary:
        shown, output = without_figures(shown), without_figures(output)
    shown = re.sub(r"\s*\.\.\.\s*", "...", shown)  # so that a line of dots may stand for no line
    return doctest.OutputChecker().check_output(shown, output, LOOSELY)


def updated(shown, output):
    """Each shown line becomes the next line of the output that differs from it only in figures."""
    lines, rest = [], output.splitlines(keepends=True)
    for line in shown.splitlines(keepends=True):
        alike = (at for at, new in enumerate(rest) if "..." not in line and agrees(line, new, True))
        if (at := next(alike, None)) is not None:
            line, rest = rest[at], rest[at + 1 :]
        lines.append(line)
    return "".join(lines)


def run_console(shell, block, comments):
    """Checks the block, and returns it as it should now read."""
    steps = COMMAND.findall(block)
    assert steps and block.startswith("$ "), block
    last_status = re.search(r"status (\d+)", comments)
    rewritten = ""
    for number, (command, shown) in enumerate(steps, 1):
        output, status = shell(command)
        if os.environ.get("UPDATE_WALKTHROUGHS"):
            shown = updated(shown, output)
        expected = int(last_status[1]) if last_status and number == len(steps) else 0
        assert status == expected, f"$ {command}\n{output}"
        assert agrees(shown, output, "figures vary" in comments), f"$ {command}\n{output}"
        rewritten += f"$ {command}\n{shown}"
    return rewritten


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_page_works_as_shown(page, shell):
    text = new_text = page.read_text("utf-8")
    variables = {}
    for comments, language, block in BLOCK.findall(text):
        if "not run" in comments:
            continue
        if file := re.search(r"file: (\S+)", comments):
            Path(file[1]).write_text(block, "utf-8")
        elif language == "pycon":
            test = doctest.DocTestParser().get_doctest(block, variables, page.name, None, 0)
            assert (
                not doctest.DocTestRunner(optionflags=LOOSELY).run(test, clear_globs=False).failed
            )
            variables = test.globs
        else:
            assert language == "console", f"say whether this is a file or is not run:\n{block}"
            new_text = new_text.replace(block, run_console(shell, block, comments), 1)
    if new_text != text:
        page.write_text(new_text, "utf-8")


def test_wrong_output_and_status_are_noticed(shell):
    block = "$ x=2\n$ echo total $x.5 ms; echo more >&2\ntotal 2.5 ...\nmore\n"
    assert run_console(shell, block, "") == block
    run_console(shell, "$ echo took 7 ms; false\ntook 1,200.5 ms\n", "figures vary, status 1")
    for wrong in ("$ echo fine\nwrong\n", "$ echo unshown\n", "$ false\n"):
        with pytest.raises(AssertionError):
            run_console(shell, wrong, "figures vary")
    assert not agrees("took 8 ms\n", "took 7 ms\n", figures_vary=False)
