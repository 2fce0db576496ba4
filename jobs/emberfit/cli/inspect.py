"""`emberfit inspect`."""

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
    from emberfit.spec.load import parse_overrides
    from emberfit.stages.explore import inspect_input

    summary = inspect_input(workspace, file, parse_overrides(assignments)).model_dump()
    source = summary["sources"]["train"]
    rows = source["rows"]
    data = {"rows": rows["kept"], "read": rows["read"], "rejected": rows["rejected"]}
    data |= {key: source[key] for key in ("reading", "examples")}
    return Printout(data | {key: summary[key] for key in ("columns", "notes")}, _lines(summary))


def _lines(summary: dict[str, Any]) -> list[str]:
    from emberfit.ingest.diagnostics import describe_reject

    source = summary["sources"]["train"]
    rows = source["rows"]
    files = f" ({source['files']:,} files)" if source["files"] > 1 else ""
    return [
        f"{source['location']}{files}: {source['reading']}",
        f"{rows['read']:,} rows read: {rows['kept']:,} kept, {rows['rejected']:,} set aside",
        *(f"  {describe_reject(example)}" for example in source["examples"]),
        "",
        *_table(summary["columns"]),
        *(f"\nNote: {note}" for note in summary["notes"]),
    ]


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


COMMANDS = [inspect]
