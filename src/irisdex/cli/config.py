"""`irisdex config`: flags and folders for building against the C library."""

import shlex

import click

from irisdex import sdk


@click.command("config", no_args_is_help=True)
@click.option("--cflags", is_flag=True, help="Compiler flags.")
@click.option("--libs", is_flag=True, help="Linker flags.")
@click.option("--include-dir", is_flag=True, help="The folder that holds irisdex.h.")
@click.option("--library", is_flag=True, help="The shared library's file.")
@click.option("--pkgconfig-dir", is_flag=True, help="The folder for PKG_CONFIG_PATH.")
@click.option("--cmake-dir", is_flag=True, help="The folder for CMake's irisdex_DIR.")
def command(cflags: bool, libs: bool, **paths: bool) -> None:
    """Print flags to build against the C library.

    Flags come on one line, quoted for a shell where need be. Each path has a line of its own.

    \b
        cc program.c $(irisdex config --cflags --libs)
    """
    flags = [*(sdk.cflags() if cflags else []), *(sdk.libs() if libs else [])]
    if flags:
        click.echo(shlex.join(flags))
    for name, wanted in paths.items():
        if wanted:
            click.echo(getattr(sdk, name)())
