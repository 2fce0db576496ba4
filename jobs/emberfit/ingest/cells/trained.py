"""What a model's training table showed, so that later rows are read to mean the same."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from emberfit.ingest.side_tables.plan import SidePlan
from emberfit.spec.data import ColumnType, DateOrder, PercentUnit

_IMPLAUSIBLE = 0.02


@dataclass(frozen=True)
class TrainedColumn:
    type: ColumnType
    is_code: bool = False
    """It names a category, so any cell is a value: perhaps one that training did not see."""
    word: str | None = None
    """An example, if it held only words. Numbers would then be another coding."""
    percent: bool | None = None
    """Whether its numbers had a percent sign; None if that is not known."""
    quantiles: Sequence[float] = ()
    range: tuple[float, float] = (0, 0)
    clock: str | None = None
    """The column that holds its time of day."""
    unit: str | None = None
    """The unit of measure that followed its numbers."""

    @property
    def read_as(self) -> ColumnType:
        """A measure that happened to be whole in training may have a fraction now."""
        if self.type != "integer":
            return self.type
        return "text" if self.is_code and not self.unit else "number"

    @property
    def other_notation(self) -> Literal["bare", "percent"]:
        return "bare" if self.percent else "percent"

    def percent_unit(self, largest: float, count: int) -> PercentUnit | None:
        """Whether 47% is the bare number 0.47 or 47, from cells in the other notation.

        They have a small and a large reading, and training's values may rule either out.
        """
        trained = np.abs(self.quantiles)
        small = largest if self.percent else largest / 100
        if not (largest and len(trained)):
            return "points"
        if 100 * small > 2 * trained.max():
            return "points" if self.percent else "fraction"
        if np.mean(trained <= small) ** count < _IMPLAUSIBLE:
            return "fraction" if self.percent else "points"
        return None


@dataclass(frozen=True)
class Trained:
    columns: dict[str, TrainedColumn]
    decimal: str | None = None
    date_order: DateOrder | None = None
    """These two hold unless the new cells show otherwise."""
    side_plan: SidePlan = field(default_factory=SidePlan)
