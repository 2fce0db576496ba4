"""`emberfit inspect`."""

from datetime import datetime, timedelta
from typing import Any

import click

from emberfit.commands.common import Outcome, common_options, overrides_option
from emberfit.workspace import Workspace


@click.command()
@click.argument("file")
@overrides_option
@common_options
def inspect(workspace: Workspace, file: str, assignments: tuple[str, ...]) -> Outcome:
    """Show how a file is read, and profile its columns.

    FILE is a file, folder, glob or URI. Correct a choice with --set, as in
    --set data.missing=-200.
    """
    from emberfit.spec.load import parse_overrides
    from emberfit.tables.inspection import inspect_input

    summary = inspect_input(workspace, file, parse_overrides(assignments))
    source, rows = summary["sources"]["train"], summary["rows"]
    data = {"rows": rows["kept"], "read": rows["read"], "rejected": rows["rejected"]}
    data |= {key: source[key] for key in ("reading", "examples")}
    return Outcome(data | {key: summary[key] for key in ("columns", "notes")}, _lines(summary))


def _lines(summary: dict[str, Any]) -> list[str]:
    from emberfit.tables.refusals import describe_reject

    source, rows = summary["sources"]["train"], summary["rows"]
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
    keys = ("name", "type", "nulls", "distinct", "mean", "min", "max")
    rows = [list(keys), *([_cell(column, key) for key in keys] for column in columns)]
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    aligns = "<<>>>>>"
    return [
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip()
        for row in rows
    ]


def _cell(column: dict[str, Any], key: str) -> str:
    value = column[key]
    if isinstance(value, str):
        return value if value.isprintable() else repr(value)
    if isinstance(value, float) and column["type"] in ("date", "timestamp"):
        moment = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return moment.isoformat(" ")[: 10 if column["type"] == "date" else 16]
    return "" if value is None else f"{value:,.7g}" if isinstance(value, float) else f"{value:,}"


COMMANDS = [inspect]
