"""Parquet files as GX's pandas engine must see them to give the outcomes that Spark gives."""

from collections.abc import Iterator, Sequence
from datetime import date
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from great_expectations.execution_engine import PandasExecutionEngine
from great_expectations.expectations.expectation import ColumnAggregateExpectation

from emberfit.dataset.partitions import read_blocks, read_partition, read_schema

_NULLABLE = {
    pa.int64(): "Int64",
    pa.float64(): "Float64",
    pa.bool_(): "boolean",
    pa.string(): "string",
}
_COMPARING = ("values_to_be_between", "values_to_be_in_set", "values_to_not_be_in_set")
_CONDITION_KEYS = ("row_condition", "condition_parser")
LITERALS = ("min_value", "max_value", "value_set")
_OPERATORS = {"==": "equal", "!=": "not_equal", "<": "less", "<=": "less_equal"}
_OPERATORS |= {">": "greater", ">=": "greater_equal"}


class Engine(PandasExecutionEngine):
    """As on Spark, an unknown comparison breaks no rule, and quantiles go by rank."""

    def resolve_metrics(self, metrics_to_resolve: Any, *args: Any, **kwargs: Any) -> Any:
        found: Any = super().resolve_metrics(metrics_to_resolve, *args, **kwargs)
        for metric in metrics_to_resolve:
            if metric.metric_name.endswith(".condition"):
                broken, *domain = found[metric.id]
                known = pd.array(broken, "boolean").to_numpy(bool, na_value=False)
                found[metric.id] = known, *domain
            elif metric.metric_name == "column.quantile_values":
                values = self.get_domain_records(metric.metric_domain_kwargs).iloc[:, 0].dropna()
                if len(values):
                    shares = metric.metric_value_kwargs["quantiles"]
                    ranked = np.quantile(values.astype(float), shares, method="inverted_cdf")
                    found[metric.id] = ranked.tolist()
        return found


class Table:
    """Reads a column when it is asked for, in any letter case, and keeps none."""

    def __init__(self, partitions: Sequence[str]) -> None:
        self._partitions = partitions
        self._types = {field.name: field.type for field in read_schema(partitions[0])}
        self.columns = [name for name in self._types if not name.startswith("__")]
        self._names = {name.casefold(): name for name in self.columns}

    def __getitem__(self, name: str) -> pa.ChunkedArray:
        if not (own := self._names.get(name.casefold())):
            raise ValueError(f"there is no column {name!r}.")
        return pa.concat_tables(read_partition(file, [own]) for file in self._partitions)[0]

    def type(self, name: str) -> pa.DataType:
        return self._types[self._names[name.casefold()]]

    def prepare(self, expectation: Any, names: Sequence[str]) -> tuple[pd.DataFrame, Any]:
        """The rows that meet its condition, and the expectation in the terms of their columns."""
        kind = expectation.expectation_type.removeprefix("expect_column_")
        condition = getattr(expectation, "row_condition", None)
        frame = self._frame([] if kind == "to_exist" else names, kind, condition)
        changes = {key: None for key, _ in expectation if key in _CONDITION_KEYS}
        is_aggregate = isinstance(expectation, ColumnAggregateExpectation)
        if kind.startswith(_COMPARING):
            own = self.type(expectation.column)
            changes |= {key: _like(own, value) for key, value in expectation if key in LITERALS}
        elif is_aggregate and pa.types.is_timestamp(self.type(expectation.column)):
            changes |= {key: in_utc(value) for key, value in expectation if key in LITERALS}
        return frame, expectation.copy(update=changes)

    def _frame(self, names: Sequence[str], kind: str, condition: Any) -> pd.DataFrame:
        """Indexed by position. With no names, it has the table's shape and no cells in memory."""
        if names:
            frame = pd.DataFrame({name: _series(self[name], kind) for name in names}, copy=False)
        else:
            shape = len(self[self.columns[0]]), len(self.columns)
            frame = pd.DataFrame(np.broadcast_to(False, shape), columns=self.columns, copy=False)
        if not condition:
            return frame
        return frame.loc[self._meets(condition).fill_null(False).to_numpy(), list(names)]

    def rows(self, positions: np.ndarray) -> Iterator[dict[str, Any]]:
        for block in (block for file in self._partitions for block in read_blocks(file)):
            yield from block.take(positions[positions < len(block)]).to_pylist()
            if not len(positions := positions[positions >= len(block)] - len(block)):
                return

    def _meets(self, condition: Any) -> pa.ChunkedArray:
        """As in SQL and unlike in pandas, an empty cell is not even unequal to a value."""
        if condition.type in ("and", "or"):
            join = pc.and_kleene if condition.type == "and" else pc.or_kleene
            return reduce(join, map(self._meets, condition.conditions))
        values = self[condition.column.name]
        if condition.type == "nullity":
            return values.is_null() if condition.is_null else values.is_valid()
        if condition.operator in ("IN", "NOT_IN"):
            listed = _like(values.type, list(condition.parameter))
            found = pc.is_in(_comparable(values), pa.array(listed))
            return pc.and_(pc.xor(found, condition.operator == "NOT_IN"), values.is_valid())
        if condition.type == "comparison":
            other = _like(values.type, condition.parameter)
        else:
            other = _comparable(self[condition.other_column.name])
        return getattr(pc, _OPERATORS[condition.operator])(_comparable(values), other)


def in_utc(literal: Any) -> Any:
    """A suite's time, or list of them, in UTC and with no zone. Other values are left alone."""
    if isinstance(literal, list):
        return list(map(in_utc, literal))
    if not isinstance(literal, str | date):
        return literal
    return pd.to_datetime(literal, utc=True).tz_localize(None).to_pydatetime()


def _comparable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    """Dates and times as microseconds, since pandas compares no two kinds of them."""
    is_time = pa.types.is_temporal(values.type)
    return values.cast(pa.timestamp("us")).cast(pa.int64()) if is_time else values


def _like(kind: pa.DataType, literal: Any) -> Any:
    """A suite's value, or list of them, cast as Spark would to compare it with such a column."""
    if isinstance(literal, list):
        return [_like(kind, item) for item in literal]
    if literal is not None and pa.types.is_temporal(kind):
        unit = "D" if pa.types.is_date(kind) and isinstance(literal, str) else "us"
        moment = pd.Timestamp(str(literal)).to_datetime64().astype(f"M8[{unit}]")
        return int(moment.astype("M8[us]").astype(int))
    return pa.scalar(literal).cast(kind).as_py() if isinstance(literal, str) else literal


def _series(values: pa.ChunkedArray, kind: str) -> pd.Series:
    """A column for this kind of expectation. Times lose their zone, which is UTC."""
    values = values.cast(pa.timestamp("us")) if pa.types.is_timestamp(values.type) else values
    if kind.startswith(_COMPARING) or kind.startswith("pair_values_a_"):
        values = _comparable(values)
    elif (kind.startswith(("min_", "max_")) and pa.types.is_temporal(values.type)) or (
        "regex" in kind and pa.types.is_boolean(values.type)
    ):
        values = values.cast(pa.string())
    # GX fails on nullable types in these, and is slow on nullable floats.
    plain = kind.startswith(("pair_values_to_", "kl_")) or (
        kind.startswith(_COMPARING) and values.type == pa.float64()
    )
    if plain or not values.null_count or values.type not in _NULLABLE:
        return values.to_pandas()
    return values.to_pandas(types_mapper=lambda own: pd.api.types.pandas_dtype(_NULLABLE[own]))
