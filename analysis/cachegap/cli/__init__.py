"""The `cachegap` command: how it starts, and how it reports bad input."""

import atexit
import codecs
import gc
import io
import os
import shlex
import shutil
import sys
from typing import Any

import click

from cachegap import __version__
from cachegap.cli import commands
from cachegap.cli.options import warn
from cachegap.errors import InputError, TooLittleData, Unclear

OUT_OF_MEMORY = (
    "Memory ran out. Pass fewer files at a time, or use a computer with more memory."
)


class _Refusing(click.Group):
    """Ends with a message, status 2 and no traceback when the input cannot be used."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.meta["typed"] = list(args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except Unclear as unclear:
            warn("Error: " + "\n".join(unclear.questions))
            if unclear.options:
                command = _command(ctx.meta["typed"], unclear.options)
                warn(f"\nIf these answers are right, run:\n  {command}")
        except (InputError, TooLittleData, OSError) as error:
            warn(f"Error: {error}")
        except MemoryError:
            warn(f"Error: {OUT_OF_MEMORY}")
        except RuntimeError as error:
            # This is how Python reports that there is no room for a thread's stack.
            if str(error) != "can't start new thread":
                raise
            warn(f"Error: {OUT_OF_MEMORY}")
        ctx.exit(2)


def _command(typed: list[str], added: list[str]) -> str:
    """The user's command with more options, as one line to paste into a shell."""
    on_path = shutil.which("cachegap")
    program = ["cachegap"] if on_path else [sys.executable, "-m", "cachegap"]
    # A later option overrides an earlier one, but only paths may follow "--".
    end = typed.index("--") if "--" in typed else len(typed)
    return " ".join(map(_quoted, [*program, *typed[:end], *added, *typed[end:]]))


def _quoted(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # A header may hold a line break, which only this kind of quoting can spell out.
    escaped = os.fsencode(word).decode("latin-1").encode("unicode_escape").decode()
    return "$'" + escaped.replace("'", r"\'") + "'"


def _plainly(error: Any) -> tuple[str, int]:
    """What to print in place of a character that the console lacks."""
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
