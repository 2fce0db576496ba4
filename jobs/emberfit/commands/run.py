"""`emberfit run`."""

import click

from emberfit.commands.common import Outcome, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("spec")
@overrides_option
@common_options
def run(workspace: Workspace, spec: str, assignments: tuple[str, ...]) -> Outcome:
    """Run a spec."""
    from emberfit.runs.manifest import Trigger
    from emberfit.spec.load import load_spec, parse_overrides
    from emberfit.stages.runner import run_pipeline

    overrides = parse_overrides(assignments)
    trigger = Trigger(overridden=list(overrides))
    return Outcome.of(run_pipeline(workspace, load_spec(spec, overrides), trigger))


COMMANDS = [run]
