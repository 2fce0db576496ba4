"""What a model is to predict: the target's values as numbers, with their weights and exposures.

With an exposure, models learn a rate: the target ÷ the exposure, weighted by the exposure.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from emberfit.dataset.columns import OBSERVED, UNCAPPED
from emberfit.dataset.partitions import numbers
from emberfit.features.stored import Stored
from emberfit.features.survival import Survival
from emberfit.ingest.cells.spelling import positions_in
from emberfit.spec.families import Loss


class Bounds(Stored):
    """The target's range, where it has one: a price is at least 0, and a life at most the cap."""

    low: float | None = None
    high: float | None = None

    def clip(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, self.low, self.high)


@dataclass(frozen=True)
class Truth:
    """What predictions are judged against, in units of the target's scale."""

    actual: np.ndarray
    weight: np.ndarray
    exposure: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(*np.hstack([[own.actual, own.weight, own.exposure] for own in parts]))

    def __getitem__(self, rows: np.ndarray | slice) -> Self:
        return type(self)(self.actual[rows], self.weight[rows], self.exposure[rows])

    @property
    def label(self) -> np.ndarray:
        """What models learn."""
        return self.actual / self.exposure

    @property
    def label_weight(self) -> np.ndarray:
        return self.weight * self.exposure


class Target(Stored):
    column: str
    loss: Loss = "squared"
    scale: float = 1
    """Models learn the target divided by this, so that its square fits in a double."""
    bounds: Bounds = Bounds()
    classes: list[str] = []
    """Of a target with two values: the one that counts as 0, and the one that counts as 1."""
    weight: str | None = None
    weight_scale: float = 1
    """As `scale`, for the weights, of which only the ratios matter."""
    exposure: str | None = None
    survival: Survival | None = None
    """With it, a censored life has no value and no weight, and the others stand in for it."""

    @property
    def columns(self) -> list[str]:
        outcome = (OBSERVED, UNCAPPED, self.survival.time) if self.survival else (self.column,)
        return [name for name in (*outcome, self.weight, self.exposure) if name]

    @property
    def is_weighted(self) -> bool:
        return bool(self.weight or self.exposure or self.survival)

    def values(self, table: pa.Table) -> np.ndarray:
        """In the target's own units, with NaN for rows that have none."""
        if self.survival:
            return self.survival.life(table)
        cells = table[self.column]
        if not self.classes:
            return numbers(cells)
        found = positions_in(self.classes, cells)
        return np.where(found < 0, np.nan, found)

    def weights(self, table: pa.Table) -> np.ndarray:
        """The user's."""
        return numbers(table[self.weight]) / self.weight_scale if self.weight else _ones(table)

    def truth(self, table: pa.Table) -> Truth:
        weight = self.weights(table)
        if self.survival:
            weight = weight * self.survival.weights(table, self.survival.periods.cap)
        exposure = numbers(table[self.exposure]) if self.exposure else _ones(table)
        return Truth(self.values(table) / self.scale, weight, exposure)

    def is_known(self, table: pa.Table) -> np.ndarray | bool:
        """Of the rows in a segment."""
        return ~np.isnan(self.values(table)) if self.survival else True


def _ones(table: pa.Table) -> np.ndarray:
    return np.broadcast_to(1.0, len(table))
