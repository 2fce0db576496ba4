"""`emberfit run`."""

import click

from emberfit.cli.common import Printout, common_options, overrides_option
from emberfit.workspace import Workspace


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
    from emberfit.spec.trigger import Trigger
    from emberfit.stages.runner import run_pipeline, was_promoted

    overrides = parse_overrides(assignments)
    trigger = Trigger(overridden=list(overrides))
    runner = run_under_airflow if airflow else run_pipeline
    done = runner(workspace, load_spec(spec, overrides), trigger)
    if was_promoted(done):
        announce_champion(workspace, done.spec.name)
    return Printout.of(done)


COMMANDS = [run]
