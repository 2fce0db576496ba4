"""The options, output and exit statuses that all commands share."""

from __future__ import annotations

import errno
import logging
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import dataclass
from functools import wraps
from typing import TYPE_CHECKING, Any

import click

from emberfit.errors import UserError
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from emberfit.runs.run import Run


@dataclass(frozen=True)
class Outcome:
    """What a command found: `data` is printed with --json, and `lines` without."""

    data: dict[str, Any]
    lines: list[str]

    @classmethod
    def of(cls, run: Run) -> Outcome:
        from emberfit.stages.runner import headlines, result

        return cls(result(run), headlines(run))


overrides_option = click.option(
    "--set",
    "assignments",
    multiple=True,
    metavar="KEY=VALUE",
    help="Set a key of the spec, such as data.train=rows.csv. May be repeated.",
)


def common_options(command: Callable[..., Outcome]) -> Callable[..., None]:
    """Give a command the workspace as its first argument, and print its outcome or its error."""

    @click.option("--home", metavar="DIR", help="Folder for all state. [EMBERFIT_HOME, .emberfit]")
    @click.option("--spark", metavar="URL", help="Spark Connect or master URL. [EMBERFIT_SPARK]")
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
        _print(outcome, wants_json)

    return wrapper


def announce_if_promoted(run: Run) -> None:
    """A champion made outside Airflow must still start the local stack's scoring DAGs."""
    from emberfit.devstack.stack import announce_champion
    from emberfit.stages.runner import was_promoted

    if was_promoted(run):
        announce_champion(run.workspace, run.spec.name)


def _show_progress() -> None:
    logger = logging.getLogger("emberfit")
    logger.handlers = [logging.StreamHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _print(outcome: Outcome, wants_json: bool) -> None:
    from emberfit.storage.files import as_json

    click.echo(as_json(outcome.data).decode() if wants_json else "\n".join(outcome.lines))
