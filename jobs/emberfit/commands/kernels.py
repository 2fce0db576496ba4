"""`emberfit density` and `emberfit smooth`."""

from collections.abc import Callable
from importlib import import_module
from threading import Thread
from typing import Any

import click

from emberfit.commands.common import Outcome, common_options, overrides_option
from emberfit.errors import UserError
from emberfit.workspace import Workspace


def _shared_options(command: Callable[..., None]) -> Callable[..., None]:
    options = (
        click.option(
            "--kernel",
            metavar="K",
            help="epanechnikov (the default), uniform, triangular, biweight or gaussian.",
        ),
        click.option(
            "--bandwidth",
            metavar="H|RULE",
            help="A kernel's half-width or a Gaussian's deviation, in days for dates; or "
            "sheather-jones (density's default), cv (smooth's default), silverman or scott.",
        ),
        click.option(
            "--grid",
            type=int,
            metavar="N",
            help="N even points from the minimum to the maximum. [the bulk of the data]",
        ),
        click.option("--by", metavar="COL", help="One curve for each value of this column."),
        click.option("--weight", metavar="COL", help="A column of row weights."),
        overrides_option,
    )
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("file")
@click.option("--column", "columns", metavar="X", required=True, multiple=True, help="Repeatable.")
@_shared_options
@common_options
def density(workspace: Workspace, **options: Any) -> Outcome:
    """Estimate the density of a column."""
    return _estimate(workspace, "density", **options)


@click.command()
@click.argument("file")
@click.option("--x", metavar="X", required=True, help="A column of numbers, dates or times.")
@click.option("--y", metavar="Y", required=True, multiple=True, help="Repeatable.")
@click.option(
    "--degree",
    type=click.IntRange(0, 1),
    metavar="0|1",
    help="0 is Nadaraya-Watson (the default), and 1 is local linear.",
)
@_shared_options
@common_options
def smooth(workspace: Workspace, **options: Any) -> Outcome:
    """Estimate the mean of one column as a smooth function of another."""
    return _estimate(workspace, "smooth", **options)


def _estimate(
    workspace: Workspace, kind: str, file: str, assignments: tuple[str, ...], **options: Any
) -> Outcome:
    from emberfit.engine.session import start_early
    from emberfit.spec.kernels import KernelSpec
    from emberfit.spec.load import parse_overrides, parse_spec

    given = {key: value for key, value in options.items() if value is not None}
    if "grid" in given:
        given["grid"] = {"points": given["grid"]}
    values = {"name": f"quick-{kind}", "kind": kind, "data": {"train": file}, **given}
    spec = parse_spec(values, kind, parse_overrides(assignments))
    assert isinstance(spec, KernelSpec)
    start_early(workspace)

    from emberfit.kernels.opening import parquet_in_place
    from emberfit.runs.manifest import Trigger
    from emberfit.stages.order import tasks
    from emberfit.stages.runner import run_task
    from emberfit.stages.start import start_run

    skipped = ("ingest", "validate") if parquet_in_place(spec) else ()
    if workspace.spark == "sail" and not skipped:
        raise UserError(
            f"--spark sail cannot read {file}: it takes the path of an existing Parquet file or "
            "folder, whose columns are numbers or dates, with no data or validate settings. "
            "Leave it out to use Spark."
        )
    run = start_run(workspace, spec, Trigger(quick=True))
    # The plotting code loads while this thread waits for the engine.
    Thread(target=import_module, args=[f"emberfit.report.{kind}"]).start()
    for task in tasks(spec):
        if task not in skipped:
            run_task(run, task)
    return Outcome.of(run)


COMMANDS = [density, smooth]
