"""The commands that run a pipeline. All but `run` call the Python function of the same name."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

import emberfit
from emberfit.cli.common import Printout, common_options, overrides_option
from emberfit.cli.registry import registry_option
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from emberfit.runs.run import Run


@click.command()
@click.argument("spec")
@overrides_option
@click.option("--airflow", is_flag=True, help="Run it as its DAG, under a temporary Airflow.")
@common_options
def run(workspace: Workspace, spec: str, assignments: tuple[str, ...], airflow: bool) -> Printout:
    """Run a spec, or resume its interrupted run."""
    from emberfit.devstack.single_run import run_under_airflow
    from emberfit.devstack.stack import announce_champion
    from emberfit.spec.load import load_spec, parse_overrides
    from emberfit.spec.pipeline import Trigger
    from emberfit.stages.runner import run_pipeline, was_promoted

    overrides = parse_overrides(assignments)
    trigger = Trigger(overridden=list(overrides))
    runner = run_under_airflow if airflow else run_pipeline
    done = runner(workspace, load_spec(spec, overrides), trigger)
    if was_promoted(done):
        announce_champion(workspace, done.spec.name)
    return _printout(done)


@click.command()
@click.argument("rows", metavar="FILE")
@click.option("--target", required=True, metavar="COL", help="The column to predict.")
@click.option("--name", help="The pipeline's name. [from the file's]")
@click.option("--unit", metavar="COL", help="What rows belong to; a unit stays on one side.")
@click.option("--time", metavar="COL", help="What orders the rows.")
@click.option("--drop", multiple=True, metavar="COL", help="A column to leave out. Repeatable.")
@click.option("--keep", multiple=True, metavar="COL", help="Use a suspect column. Repeatable.")
@click.option("--seed", default=0, help="For the split and the models. [0]")
@overrides_option
@common_options
def fit(workspace: Workspace, **options: Any) -> Printout:
    """Fit a regression to a file, and save the spec that was used."""
    from emberfit.registry import sidecar, tracking

    sidecar.start(lambda: tracking.prepare(workspace))
    from emberfit.api.models import SPEC_FILE

    data, lines = call_and_print(emberfit.fit, workspace, **options)
    saved = f"{data['run_dir']}/{SPEC_FILE}"
    return Printout(data | {"spec": saved}, [*lines, f"Spec: {saved}"])


@click.command()
@click.argument("name")
@click.argument("rows", metavar="FILE")
@click.option("--out", required=True, metavar="PATH", help="A .csv or .parquet file to write.")
@click.option("--history", metavar="PATH", help="Earlier rows of a fleet's units; not scored.")
@click.option("--new-units", is_flag=True, help="Each unit's life starts at its first row here.")
@click.option("--explain", is_flag=True, help="Add each column's effect on the prediction.")
@click.option("--latest", is_flag=True, help="Write one row for each unit in service, by urgency.")
@click.option("--version", type=int, metavar="N", help="Use this version, not the champion.")
@registry_option
@overrides_option
@common_options
def score(workspace: Workspace, uri: str | None, **options: Any) -> Printout:
    """Predict every row of FILE with the champion of NAME."""
    return call_and_print(emberfit.score, workspace, registry=uri, **options)


@click.command()
@click.argument("name")
@click.argument("rows", metavar="FILE")
@click.option("--by", metavar="COL", help="A column whose groups get their own figures.")
@click.option("--version", type=int, metavar="N", help="Judge this version, not the champion.")
@registry_option
@overrides_option
@common_options
def monitor(workspace: Workspace, uri: str | None, **options: Any) -> Printout:
    """Judge the logged predictions of NAME against the true values in FILE.

    For a model of remaining life, FILE holds the readings. An alert gives the exit status 3.
    """
    return call_and_print(emberfit.monitor, workspace, registry=uri, **options)


def call_and_print(
    function: Callable[..., Any], workspace: Workspace, assignments: tuple[str, ...], **options: Any
) -> Printout:
    from emberfit.spec.load import parse_overrides

    settings = parse_overrides(assignments)
    done = function(**options, settings=settings, home=workspace.home, spark=workspace.spark)
    return _printout(done.run)


def _printout(done: "Run") -> Printout:
    from emberfit.stages.runner import headlines, result

    return Printout(result(done), headlines(done))
