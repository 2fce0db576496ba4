"""`emberfit score`."""

import click

from emberfit.cli.common import Outcome, common_options, overrides_option
from emberfit.cli.registry import registry_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("name")
@click.argument("file")
@click.option("--out", required=True, metavar="PATH", help="A .csv or .parquet file to write.")
@click.option("--history", metavar="PATH", help="Earlier rows of a fleet's units; not scored.")
@click.option("--new-units", is_flag=True, help="Each unit's life starts at its first row here.")
@click.option("--version", type=int, metavar="N", help="Use this version, not the champion.")
@registry_option
@overrides_option
@common_options
def score(
    workspace: Workspace,
    name: str,
    file: str,
    uri: str | None,
    assignments: tuple[str, ...],
    **options: object,
) -> Outcome:
    """Predict every row of FILE with the champion of NAME."""
    from emberfit.spec.load import parse_overrides, parse_spec
    from emberfit.spec.trigger import Trigger
    from emberfit.stages.runner import run_pipeline

    values = {
        "kind": "scoring",
        "model": name,
        "name": f"{name[:90]}_scored",
        "data": {"train": file},
        "registry": {"uri": uri},
        "only_new": False,
        **options,
    }
    spec = parse_spec(values, "score", overrides=parse_overrides(assignments))
    return Outcome.of(run_pipeline(workspace, spec, Trigger(one_off=True)))


COMMANDS = [score]
