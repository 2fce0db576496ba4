"""What training settled about the side tables, so that scoring adds the same columns."""

from collections.abc import Collection
from typing import Self

from pydantic import BaseModel

from emberfit.spec.data import ColumnType


class JoinPlan(BaseModel):
    name: str
    keys: dict[str, ColumnType]
    columns: list[str]


class LogPlan(BaseModel):
    name: str
    spans: dict[str, float]
    """By label: a length in the time column's units, or in microseconds for dates."""
    kinds: dict[str, list[str]]
    """By column of the log, the values that are counted apart."""

    @property
    def columns(self) -> list[str]:
        """The time since the last entry, then each span's count of all entries and of each kind."""
        kinds = [f"{column} {kind}" for column, own in self.kinds.items() for kind in own]
        counts = [f"{what} in {span}" for what in ("all", *kinds) for span in self.spans]
        return [f"{self.name}: {what}" for what in ("time since last", *counts)]


class SidePlan(BaseModel):
    joins: list[JoinPlan] = []
    logs: list[LogPlan] = []

    @property
    def log_columns(self) -> list[str]:
        return [name for log in self.logs for name in log.columns]

    @property
    def columns(self) -> list[str]:
        return [name for join in self.joins for name in join.columns] + self.log_columns

    @property
    def keys(self) -> dict[str, ColumnType]:
        """The columns that tables are joined on, some of which an earlier table may add."""
        return {name: kind for join in self.joins for name, kind in join.keys.items()}

    def narrowed(self, used: Collection[str]) -> Self:
        """Without the attributes that nothing reads, which later tables need not have."""
        needed = {*used, *self.keys}
        joins = [
            join.model_copy(update={"columns": [name for name in join.columns if name in needed]})
            for join in self.joins
        ]
        return type(self)(joins=joins, logs=self.logs)
