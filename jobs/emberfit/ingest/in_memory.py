"""Reading rows that are already in memory, by the steps that read a file."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.columns import PROBLEM, folded
from emberfit.ingest import diagnostics
from emberfit.ingest.cells.decide import Decision, Locale, decide
from emberfit.ingest.convert import TypedRows, check_readable, lost_failure
from emberfit.ingest.formats.fragment import check_names
from emberfit.ingest.formats.parquet import simple
from emberfit.ingest.rules import Rules

_LOCATION = "The input"


def read_frame(frame: pd.DataFrame, rules: Rules) -> tuple[pa.Table, Decision]:
    """The columns that the rules name, typed, and each row's problem."""
    names = [str(name).strip() for name in frame.columns]
    diagnostics.check_named_columns(rules, "train", _LOCATION, names)
    cells = {
        name: rules.cells(name, simple(as_arrow(frame.iloc[:, at])), typed=True)
        for name, at in _positions(names, rules.named).items()
    }
    tallies = {name: each.tally() for name, each in cells.items()}
    given = Locale(rules.data.decimal, rules.data.date_order, percent=rules.data.percent)
    decision = decide(tallies, {name: rules.role(name) for name in cells}, given, rules.trained)
    diagnostics.check_doubts(rules, _LOCATION, decision)

    rows = TypedRows(cells, decision.formats, len(frame))
    every_row = np.ones(len(frame), bool)
    problems = rows.problems(rules, every_row, {})
    if (lost := rows.first_lost_failure(rules, every_row)) is not None:
        raise lost_failure(f"{_LOCATION}, row {frame.index[lost]}", rules, problems[lost].as_py())
    if found := problems.drop_null():
        check_readable(_LOCATION, len(found), len(frame), found[0].as_py())
    return pa.table(rows.values | {PROBLEM: problems}), decision


def _positions(names: list[str], wanted: Collection[str]) -> dict[str, int]:
    spelling = {folded(name): name for name in wanted}
    check_names(_LOCATION, [name for name in names if folded(name) in spelling])
    return {spelling[folded(n)]: at for at, n in enumerate(names) if folded(n) in spelling}


def as_arrow(cells: pd.Series) -> pa.Array:
    try:
        values = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        values = pa.array(cells.astype("string"), from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
