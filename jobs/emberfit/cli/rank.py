"""`emberfit rank`: correlations over a whole file."""

import click

from emberfit.cli.common import Printout, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("file")
@click.option("--target", required=True, metavar="COL", help="The column to correlate with.")
@click.option(
    "--top", default=10, type=click.IntRange(1), help="How many of each sign to show. [10]"
)
@overrides_option
@common_options
def rank(
    workspace: Workspace, file: str, target: str, top: int, assignments: tuple[str, ...]
) -> Printout:
    """Rank a file's columns by their correlation with a target."""
    from tabulate import tabulate

    from emberfit.spec.load import build_spec, parse_overrides
    from emberfit.spec.regression import RegressionSpec
    from emberfit.stages.explore import rank_input

    settings = {"name": "rank", "data": {"train": file, "target": target}}
    spec = build_spec(RegressionSpec, settings, "emberfit rank", parse_overrides(assignments))
    found = rank_input(workspace, spec)
    ranking = found["ranking"]
    positive = [entry for entry in ranking if entry["pearson"] > 0][:top]
    negative = [entry for entry in ranking if entry["pearson"] < 0][:top]
    lines = tabulate([*positive, *negative[::-1]], "keys", floatfmt="+.4f", intfmt=",").splitlines()
    if left_out := [f"{name} ({why})" for name, why in found["left_out"].items()]:
        lines.append(f"Not ranked: {', '.join(left_out)}")
    return Printout(found, [*lines, *found["notes"]])


COMMANDS = [rank]
