"""`emberfit score`."""

from typing import Any

import click

from emberfit.cli.common import Printout, common_options, overrides_option, placed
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
    **options: Any,
) -> Printout:
    """Predict every row of FILE with the champion of NAME."""
    from emberfit import api

    done = api.score(name, file, registry=uri, **options, **placed(workspace, assignments))
    return Printout.of(done.run)


COMMANDS = [score]
