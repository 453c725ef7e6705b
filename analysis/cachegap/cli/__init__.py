"""The `cachegap` command: how it starts, and how it reports bad input."""

import atexit
import codecs
import gc
import io
import os
import sys
from typing import Any

import click

from cachegap import __version__
from cachegap.cli import commands
from cachegap.cli.options import warn
from cachegap.errors import InputError, TooLittleData


class _Refusing(click.Group):
    """Ends with a message and status 2, and no traceback, when the input
    is at fault.
    """

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, TooLittleData, OSError) as error:
            warn(f"Error: {error}")
            ctx.exit(2)


def _plainly(error: Any) -> tuple[str, int]:
    return "-" if error.object[error.start] == "−" else "?", error.start + 1


@click.group(
    "cachegap",
    cls=_Refusing,
    commands=commands.ALL,
    context_settings={"show_default": True},
)
@click.version_option(__version__, message="%(version)s")
def app() -> None:
    """When does prompt caching pay off?

    DATA is any mix of agent logs, home folders, request tables, archives and gap files.
    """
    # Collecting garbage while the libraries load, and again at exit, would take a third
    # of a small run.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    # The matrices are small: more threads only spin, and slow the fits on a busy
    # machine.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # A console that lacks a character must not end the command, nor show a loss without
    # its sign.
    codecs.register_error("plainly", _plainly)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="plainly")
