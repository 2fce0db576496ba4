"""The periods ahead of a row. A model gives the chance of failing in each, having reached it."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from math import ceil, log
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.stored import Array, Stored

PERIOD = "period ahead"
"""The last feature."""
_GROWTH, _MOST_PERIODS = 1.4, 12
_TINY = 1e-12


class Periods(Stored):
    step: Literal["periods"] = "periods"
    edges: Array
    """From 0. A period includes its end."""
    cap: float
    horizons: list[float]
    """These and the cap are among the edges."""

    @classmethod
    def up_to(cls, cap: float, horizons: Sequence[float]) -> Self:
        """Each is longer than the last, since the far future is known less sharply."""
        first = min([cap / 12, *(horizon / 2.5 for horizon in horizons)])
        marks = np.unique([first, cap, *horizons])
        growth = max(log(_GROWTH), log(marks[-1] / first) / _MOST_PERIODS)
        between = (
            np.geomspace(start, end, 1 + ceil(log(end / start) / growth - 0.3))[1:-1]
            for start, end in pairwise(marks)
        )
        edges = np.sort(np.concatenate([[0], marks, *between]))
        return cls(edges=edges, cap=cap, horizons=list(horizons))

    def __len__(self) -> int:
        return len(self.edges) - 1

    @property
    def weights(self) -> np.ndarray:
        """Far periods count for less. One failure falls in a long period for many rows, so at
        full weight a model would learn its unit by heart."""
        near = max(self.horizons, default=self.cap / 4)
        return np.minimum(near / self.edges[1:], 1) ** 1.5

    def apply(self, frame: Frame) -> Frame:
        return frame.extended([PERIOD], [np.full((len(frame.values), 1), len(self) // 2)])

    def of_rows(self, frame: Frame, rows: np.ndarray, periods: np.ndarray) -> Frame:
        """A row of features for each of these rows and periods."""
        taken = frame.take(rows)
        taken.values[:, -1] = periods
        return taken

    def survival(self, frame: Frame, hazard: Callable[[Frame], np.ndarray]) -> np.ndarray:
        """Rows × edges: the chance of lasting past each."""
        rows, periods = np.divmod(np.arange(len(frame.values) * len(self)), len(self))
        hazards = hazard(self.of_rows(frame, rows, periods)).reshape(-1, len(self))
        return np.cumprod(np.insert(1 - hazards, 0, 1, axis=1), axis=1)

    def estimates(self, survival: np.ndarray, level: float) -> np.ndarray:
        """The mean life, an interval that holds it, and each horizon's risk: all of one curve,
        whose hazard is constant within a period."""
        cumulative = -np.log(np.maximum(survival, _TINY))
        hazard, lengths = np.maximum(np.diff(cumulative), _TINY), np.diff(self.edges)
        lived = survival[:, :-1] * -np.expm1(-hazard) / hazard
        mean = np.minimum(lived @ (lengths * (self.edges[1:] <= self.cap)), self.cap)

        def time_of(share: float) -> np.ndarray:
            lasted = np.clip((-log(share) - cumulative[:, :-1]) / hazard, 0, 1)
            return np.where(lasted[:, -1] < 1, np.minimum(lasted @ lengths, self.cap), self.cap)

        lower, upper = time_of((1 + level) / 2), time_of((1 - level) / 2)
        risks = 1 - survival[:, np.searchsorted(self.edges, self.horizons)].T
        return np.vstack([mean, np.minimum(lower, mean), np.maximum(upper, mean), risks])
