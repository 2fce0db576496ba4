"""`emberfit fit`: the regression pipeline with no spec."""

from typing import Any

import click

from emberfit.cli.common import Printout, common_options, overrides_option, placed
from emberfit.workspace import Workspace


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("--name", help="The pipeline's name. [from the file's]")
@click.option("--unit", metavar="COL", help="What rows belong to; a unit stays on one side.")
@click.option("--time", metavar="COL", help="What orders the rows.")
@click.option("--drop", multiple=True, metavar="COL", help="A column to leave out. Repeatable.")
@click.option("--keep", multiple=True, metavar="COL", help="Use a suspect column. Repeatable.")
@click.option("--seed", default=0, help="For the split and the models. [0]")
@overrides_option
@common_options
def fit(workspace: Workspace, file: str, assignments: tuple[str, ...], **options: Any) -> Printout:
    """Fit a regression to a file, and save the spec that was used."""
    from emberfit.registry import sidecar, tracking

    sidecar.start(lambda: tracking.prepare(workspace))
    from emberfit.api.models import SPEC_FILE, fit

    run = fit(file, **options, **placed(workspace, assignments)).run
    saved, printout = run.folder / SPEC_FILE, Printout.of(run)
    return Printout(printout.data | {"spec": str(saved)}, [*printout.lines, f"Spec: {saved}"])


COMMANDS = [fit]
