"""The options, output and exit statuses that all commands share."""

import errno
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from functools import wraps
from typing import Any, NamedTuple

import click

from emberfit.errors import UserError
from emberfit.workspace import Workspace


class Printout(NamedTuple):
    """`data` is printed with --json, and `lines` without."""

    data: dict[str, Any]
    lines: list[str]


overrides_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a key of the spec, such as data.train=rows.csv. May be repeated.",
)


def common_options(command: Callable[..., Printout]) -> Callable[..., None]:
    """Give a command the workspace as its first argument, and print its outcome or its error."""

    @click.option("--home", metavar="DIR", help="Folder for all state. [EMBERFIT_HOME, .emberfit]")
    @click.option("--spark", metavar="URL", help="Run on this Spark, or `auto`. [EMBERFIT_SPARK]")
    @click.option("--json", "wants_json", is_flag=True, help="Print one JSON object.")
    @wraps(command)
    def wrapper(home: str | None, spark: str | None, wants_json: bool, **options: Any) -> None:
        from emberfit.execution.interrupts import exit_on_interrupt

        _show_progress()
        try:
            # Whatever a library prints is not the outcome.
            with exit_on_interrupt("Interrupted."), redirect_stdout(sys.stderr):
                outcome = command(Workspace.locate(home, spark), **options)
        except UserError as error:
            click.echo(f"Error: {error}", err=True)
            sys.exit(2)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            sys.exit("Error: the disk is full. Free some space and run again to resume.")
        from emberfit.storage.files import as_json

        click.echo(as_json(outcome.data) if wants_json else "\n".join(outcome.lines))
        if outcome.data.get("alerts"):
            sys.exit(3)

    return wrapper


def _show_progress() -> None:
    logger = logging.getLogger("emberfit")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
