"""The fitted features: an encoder and the steps after it. None of them has seen a label."""

from collections.abc import Iterator
from typing import Annotated, Self, TypeVar

import numpy as np
import pyarrow as pa
from pydantic import Field

from emberfit.dataset.plan import SERIES
from emberfit.features.encode import Encoder
from emberfit.features.frame import Frame
from emberfit.features.history import Changes, Rolling, Trends
from emberfit.features.pca import Pca
from emberfit.features.periods import Periods
from emberfit.features.products import Products
from emberfit.features.regimes import Regimes
from emberfit.features.scale import Scale
from emberfit.features.states import States
from emberfit.features.stored import Stored

Step = Annotated[
    Regimes | Scale | States | Rolling | Trends | Changes | Pca | Products | Periods,
    Field(discriminator="step"),
]
S = TypeVar("S")

CHUNK_VALUES = 500_000
"""Small enough for a step's temporaries to stay in the processor's cache."""
MIN_CHUNK_ROWS = 2048
"""Enough for matrix products to run at full speed."""


class Features(Stored):
    encoder: Encoder
    steps: list[Step] = []
    names: list[str]

    def then(self, step: Step, names: list[str]) -> Self:
        return type(self)(encoder=self.encoder, steps=[*self.steps, step], names=names)

    def step(self, kind: type[S]) -> S | None:
        return next((step for step in self.steps if isinstance(step, kind)), None)

    def scaled_columns(self) -> Self:
        """The steps up to scaling, after which features may no longer be single columns."""
        end, scale = next((at, s) for at, s in enumerate(self.steps, 1) if isinstance(s, Scale))
        return type(self)(encoder=self.encoder, steps=self.steps[:end], names=scale.outputs)

    @property
    def history(self) -> int | None:
        """How many earlier rows of its life a row's features need; None for all of them."""
        if self.encoder.aged:
            return None
        rolling = self.step(Rolling)
        return max(rolling.windows) - 1 if rolling else 0

    @property
    def memory(self) -> tuple[int, int]:
        """How many of a life's first rows, and of the rows before it, a row's features read.

        Besides, a gap is filled by the latest reading, however old.
        """
        trends = self.step(Trends)
        windows = [w for step in self.steps for w in getattr(step, "windows", ())]
        return trends.baseline if trends else 1, max(windows, default=0)

    def apply(self, table: pa.Table) -> Frame:
        """With units, the table holds whole lives, each in time order and marked by SERIES."""
        frame = self.encoder.apply(table)
        for step in self.steps:
            frame = step.apply(frame)
        return frame

    def chunks(self, table: pa.Table) -> Iterator[pa.Table]:
        """Slices that are cheap to transform and that cut no life in two."""
        rows = max(MIN_CHUNK_ROWS, CHUNK_VALUES // max(len(self.names), 1))
        ends = np.arange(rows, table.num_rows, rows)
        if SERIES in table.schema.names:
            starts = np.append(1 + np.flatnonzero(np.diff(table[SERIES])), table.num_rows)
            ends = starts[np.searchsorted(starts, ends)]
        edges = np.unique([0, *ends, table.num_rows])
        return map(table.slice, edges[:-1], np.diff(edges))
