"""Reading rows that are already in memory, by the steps that read a file."""

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.columns import PROBLEM, folded
from emberfit.ingest import diagnostics
from emberfit.ingest.cells.decide import Decision
from emberfit.ingest.convert import TypedRows, check_readable, lost_failure
from emberfit.ingest.formats.fragment import check_names
from emberfit.ingest.formats.parquet import simple
from emberfit.ingest.rules import Rules

_LOCATION = "The input"


def read_frame(frame: pd.DataFrame, rules: Rules) -> tuple[pa.Table, Decision]:
    """The columns that the rules name, typed, and each row's problem."""
    names = [str(name).strip() for name in frame.columns]
    diagnostics.check_columns(rules, "train", _LOCATION, names)
    spelling = rules.spelling([])
    check_names(_LOCATION, [name for name in names if folded(name) in spelling])
    cells = {
        name: rules.cells(name, simple(as_arrow(frame.iloc[:, at])), typed=True)
        for at, written in enumerate(names)
        if (name := spelling.get(folded(written)))
    }
    decision = rules.decide({name: each.tally() for name, each in cells.items()})
    diagnostics.check_doubts(rules, _LOCATION, decision)

    rows = TypedRows(rules, cells, decision.formats, len(frame))
    every_row = np.ones(len(frame), bool)
    problems = rows.problems(every_row, {})
    if (lost := rows.first_lost_failure(every_row)) is not None:
        raise lost_failure(f"{_LOCATION}, row {frame.index[lost]}", rules, problems[lost].as_py())
    if found := problems.drop_null():
        check_readable(_LOCATION, len(found), len(frame), found[0].as_py())
    return pa.table(rows.values | {PROBLEM: problems}), decision


def as_arrow(cells: pd.Series) -> pa.Array:
    try:
        values = pa.array(cells, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of several types
        values = pa.array(cells.astype("string"), from_pandas=True)
    return values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
