"""Which rows have their history, whatever the model."""

from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest

from emberfit.dataset.columns import PROBLEM
from emberfit.models.pipeline import OUTPUTS
from emberfit.scoring.model import Model
from emberfit.scoring.signature import Signature, Starts

AGE, CALENDAR = Starts(every_unit=1), Starts(by_unit={"7": 10})


@pytest.mark.parametrize(
    ("starts", "history", "times", "failures", "lacking"),
    [
        (AGE, None, [1, 2, 9], [], []),
        (AGE, None, [5, 6, 7], [], [5, 6, 7]),
        (AGE, 2, [8, 7, 6, 5], [], [6, 5]),
        (AGE, 0, [5, 6], [], []),
        (AGE, None, [5, 6, 7, 8], [6], [5, 6]),
        (CALENDAR, None, [10, 11], [], []),
        (CALENDAR, None, [11, 12], [], [11, 12]),
        (Starts(by_unit={"another": 10}), None, [11, 12], [], []),
    ],
)
def test_rows_that_lack_history(starts, history, times, failures, lacking):
    def estimates(table, threads, wanted):
        return np.zeros((len(OUTPUTS), wanted.sum()))

    pipeline = SimpleNamespace(unit="unit", time="time", history=history, estimates=estimates)
    pipeline.exposure, pipeline.outputs = None, OUTPUTS
    pipeline.features = SimpleNamespace(
        encoder=SimpleNamespace(categories={}, numeric=[], dates={})
    )
    signature = Signature(
        reading={"life": {"failure": "broke"}}, types={}, distributions={}, starts=starts
    )
    rows = pa.table({"unit": [7] * len(times), "time": times, "broke": np.isin(times, failures)})
    rows = rows.append_column(PROBLEM, pa.nulls(len(times), pa.string()))

    problems = Model(pipeline, signature).score(rows)["problem"]

    assert rows["time"].filter(problems.is_valid()).to_pylist() == lacking
    assert Model(pipeline, signature).score(rows, new_units=True)["problem"].null_count == len(
        times
    )
