"""`emberfit run`."""

import click

from emberfit.cli.common import Outcome, announce_if_promoted, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("spec")
@overrides_option
@click.option("--airflow", is_flag=True, help="Run it as its DAG, under a temporary Airflow.")
@common_options
def run(workspace: Workspace, spec: str, assignments: tuple[str, ...], airflow: bool) -> Outcome:
    """Run a spec, or resume its interrupted run."""
    from emberfit.devstack.single_run import run_under_airflow
    from emberfit.spec.load import load_spec, parse_overrides
    from emberfit.spec.trigger import Trigger
    from emberfit.stages.runner import run_pipeline

    overrides = parse_overrides(assignments)
    trigger = Trigger(overridden=list(overrides))
    runner = run_under_airflow if airflow else run_pipeline
    done = runner(workspace, load_spec(spec, overrides), trigger)
    announce_if_promoted(done)
    return Outcome.of(done)


COMMANDS = [run]
