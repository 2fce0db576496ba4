"""`emberfit inspect` and `emberfit rank`: a look at a file, outside any pipeline."""

from typing import Any

import click

from emberfit.cli.common import Printout, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("file")
@overrides_option
@common_options
def inspect(workspace: Workspace, file: str, assignments: tuple[str, ...]) -> Printout:
    """Show how a file is read, and profile its columns.

    FILE is a file, folder, glob or URI. Correct a choice with --set, as in
    --set data.missing=-200.
    """
    from emberfit.ingest.diagnostics import describe_reject
    from emberfit.spec.load import parse_overrides
    from emberfit.stages.explore import inspect_input

    summary = inspect_input(workspace, file, parse_overrides(assignments)).model_dump()
    source = summary["sources"]["train"]
    rows = source["rows"]
    data = {"rows": rows["kept"], "read": rows["read"], "rejected": rows["rejected"]}
    data |= {key: source[key] for key in ("reading", "examples")}
    data |= {key: summary[key] for key in ("columns", "notes")}
    files = f" ({source['files']:,} files)" if source["files"] > 1 else ""
    lines = [
        f"{source['location']}{files}: {source['reading']}",
        f"{rows['read']:,} rows read: {rows['kept']:,} kept, {rows['rejected']:,} set aside",
        *(f"  {describe_reject(example)}" for example in source["examples"]),
        "",
        *_table(summary["columns"]),
        *(f"\nNote: {note}" for note in summary["notes"]),
    ]
    return Printout(data, lines)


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


def _table(columns: list[dict[str, Any]]) -> list[str]:
    from tabulate import tabulate

    keys = ("name", "type", "nulls", "distinct", "mean", "min", "max")
    rows = [[_cell(column, key) for key in keys] for column in columns]
    aligns = ["left"] * 2 + ["right"] * 5
    return tabulate(rows, keys, disable_numparse=True, colalign=aligns).splitlines()


def _cell(column: dict[str, Any], key: str) -> str:
    from emberfit.dataset.columns import moment_of

    value = column[key]
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)
    if isinstance(value, float) and column["type"] in ("date", "timestamp"):
        return moment_of(value).isoformat(" ")[: 10 if column["type"] == "date" else 16]
    return "" if value is None else f"{value:,.7g}" if isinstance(value, float) else f"{value:,}"
