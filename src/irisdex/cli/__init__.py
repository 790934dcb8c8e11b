"""The `irisdex` command. Each subcommand is a module here, imported only when it runs."""

from __future__ import annotations

import errno
import io
import sys
import warnings
from importlib import import_module
from typing import Any

import click

from irisdex.cli.console import NOTHING_DONE, complain
from irisdex.errors import IrisdexError

_INTERRUPTED = 130
_COMMANDS = {
    "demo": "Enrol and identify generated eyes; needs no data.",
    "enroll": "Add people to a gallery, creating it if needed.",
    "identify": "Say who each probe is, or that nobody matches.",
    "verify": "Check probes against one claimed id.",
    "dedupe": "List people who are enrolled twice.",
    "remove": "Erase people from a gallery.",
    "info": "Describe a gallery, or list its people.",
    "check": "Verify a gallery's checksums.",
    "threshold": "Show, pin or unpin a gallery's threshold.",
    "backup": "Copy a gallery, even while it is in use.",
    "split": "Copy a gallery into shards, for a Dask cluster.",
    "export": "Write a gallery's templates to a template set.",
    "encode": "Turn images and other tools' templates into a template set.",
    "compare": "Score one eye against another.",
    "inspect": "Draw what the encoder sees in an image.",
    "evaluate": "Measure error rates and speed on labelled data.",
    "reproduce": "Make a paper's tables and figures.",
    "config": "Print the flags to build against the C library.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        name = "enroll" if cmd_name == "enrol" else cmd_name
        return import_module(f"{__name__}.{name}").command if name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def invoke(self, ctx: click.Context) -> Any:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")  # any id or path can be shown
        warnings.filterwarnings("ignore", module="PIL")  # what matters is reported for its file
        try:
            return super().invoke(ctx)
        except (IrisdexError, OSError, MemoryError) as error:
            if getattr(error, "errno", None) == errno.EPIPE:
                raise  # click ends quietly when the reader has gone
            complain(f"error: {str(error) or 'out of memory'}")
            ctx.exit(NOTHING_DONE)
        except KeyboardInterrupt:
            complain("interrupted")
            ctx.exit(_INTERRUPTED)
        except (click.ClickException, click.Abort, click.exceptions.Exit):
            raise
        except Exception as error:
            # Python's own status, 1, would say that the other inputs were processed.
            sys.excepthook(type(error), error, error.__traceback__)
            ctx.exit(NOTHING_DONE)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="irisdex", prog_name="irisdex")
def main() -> None:
    """Identify people by their irises, among millions, in milliseconds.

    A SOURCE is an image, a template file, a template set, a CSV manifest or a folder of files.

    Exit status: 0 done (finding nobody is a result), 1 some input failed and the rest was
    processed, 2 nothing could be done.
    """
