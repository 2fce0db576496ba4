"""A DataFrame as GX's Spark engine must see it, whatever its names and this machine's time zone.

GX quotes a name in some places and not in others, and PySpark takes a time with no zone to be
local. So expectations get copies of such columns, with plain names and with times as text in UTC.
"""

import re
from datetime import UTC, datetime
from typing import Any

from great_expectations.expectations.expectation import ColumnAggregateExpectation
from great_expectations.expectations.row_conditions import Column
from pyspark.sql import DataFrame

from emberfit.dataset.frames import column
from emberfit.validation.local import LITERALS, in_utc

COLUMN_KEYS = ("column", "column_A", "column_B")
_PLAIN = re.compile(r"[A-Za-z]\w*", re.ASCII)


class SparkTable:
    def __init__(self, given: DataFrame) -> None:
        self.columns = given.columns
        self._names = {name.casefold(): name for name in self.columns}
        numbered = list(enumerate(given.dtypes))
        self._plain = {n: f"__plain_{at}" for at, (n, _) in numbered if not _PLAIN.fullmatch(n)}
        self._utc = {n: f"__utc_{at}" for at, (n, kind) in numbered if kind == "timestamp"}
        self.frame = given.select(
            "*",
            *(column(name).alias(copy) for name, copy in self._plain.items()),
            *(column(name).cast("string").alias(copy) for name, copy in self._utc.items()),
        )

    def adapted(self, expectation: Any) -> Any:
        """In the terms of `frame`."""
        given = {key: value for key, value in expectation if value is not None}
        changes: dict[str, Any] = {k: self._copy(given[k]) for k in COLUMN_KEYS if k in given}
        if "column_list" in given:
            changes["column_list"] = list(map(self._copy, given["column_list"]))
        if "row_condition" in given:
            changes["row_condition"] = self._condition(given["row_condition"])
        literals = {key: given[key] for key in LITERALS if key in given}
        if not isinstance(expectation, ColumnAggregateExpectation):
            changes |= {key: _zoned(value) for key, value in literals.items()}
        elif utc := self._utc.get(self._name(given["column"])):
            changes |= {"column": utc} | {key: in_utc(value) for key, value in literals.items()}
            if "value_set" in changes:
                changes["value_set"] = list(map(_as_text, changes["value_set"]))
        return expectation.copy(update=changes)

    def row(self, found: dict[str, Any]) -> dict[str, Any]:
        """A row of `frame`, with its times in UTC."""
        times = {name: found.get(copy) for name, copy in self._utc.items()}
        return found | {name: _zoned(datetime.fromisoformat(t)) for name, t in times.items() if t}

    def original(self, name: str) -> str:
        copies = (*self._plain.items(), *self._utc.items())
        return next((own for own, copy in copies if copy == name), name)

    def _name(self, name: str) -> str:
        return self._names.get(name.casefold(), name)  # GX finds a type only by the exact name

    def _copy(self, name: str) -> str:
        return self._plain.get(self._name(name), self._name(name))

    def _condition(self, condition: Any) -> Any:
        if hasattr(condition, "conditions"):
            inner = list(map(self._condition, condition.conditions))
            return condition.copy(update={"conditions": inner})
        named = {key: getattr(condition, key, None) for key in ("column", "other_column")}
        changes = {key: Column(self._copy(own.name)) for key, own in named.items() if own}
        return condition.copy(update=changes) if changes else condition


def _as_text(time: Any) -> str:
    """As Spark writes it, with no zeros at the end of a fraction."""
    return str(time).rstrip("0") if getattr(time, "microsecond", 0) else str(time)


def _zoned(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_zoned, value))
    return value.replace(tzinfo=value.tzinfo or UTC) if isinstance(value, datetime) else value
