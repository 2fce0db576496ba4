"""Moments (power sums) of narrow bins of rows, and the kernel sums that follow from them.

For rows at u = s + t in one bin, Σ w f(u) = Σₖ f⁽ᵏ⁾(s)/k! · Σ w tᵏ.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emberfit.kernels.shapes import Kernel, Series

_BLOCK = 2**14
"""Pairs of a grid point and a bin to work on at once: few enough to stay in the CPU's cache."""


@dataclass(frozen=True)
class BinMoments:
    """One curve's bins, in the order of x."""

    rows: np.ndarray
    low: np.ndarray
    high: np.ndarray
    origin: np.ndarray
    unit: float
    sums: dict[str, np.ndarray]
    """`sums["wy"][k, bin]` is Σ w·y·tᵏ with t = (x − origin) / unit; likewise w, ww and wyy."""
    y_origin: float = 0.0
    y_unit: float = 1.0
    """The sums are of y / y_unit − y_origin."""


@dataclass(frozen=True)
class Neighbourhood:
    """Some grid points (axis 0) against the bins near them (axis 1)."""

    u: np.ndarray
    kernel: Series
    sums: dict[str, np.ndarray]

    def total(self, series: Series, name: str = "w") -> np.ndarray:
        """Σ name · f(u) over the rows in each point's reach, given the series of f."""
        terms = zip(series, self.sums[name], strict=False)
        return np.sum([coefficient @ power for coefficient, power in terms], axis=0)


def neighbourhoods(
    bins: BinMoments, grid: np.ndarray, kernel: Kernel, bandwidth: float
) -> Iterator[Neighbourhood]:
    """Cover a sorted grid, block by block. No bin may straddle the edge of a point's reach."""
    single = bins.low == bins.high  # such a bin becomes its own origin, and so stays exact
    origin, reach, sums = np.where(single, bins.low, bins.origin), kernel.reach(bandwidth), {}
    for name, powers in bins.sums.items():  # with t in bandwidths
        sums[name] = powers * (bins.unit / bandwidth) ** np.arange(len(powers))[:, None]
        sums[name][1:, single] = 0
    size = max(32, _BLOCK // max(1, len(origin)))
    for start in range(0, len(grid), size):
        points = grid[start : start + size, None]
        slack = reach * (1 + 1e-9)
        near = slice(
            np.searchsorted(bins.low, points[0, 0] - slack, "left"),
            np.searchsorted(bins.low, points[-1, 0] + slack, "right"),
        )
        distance = bins.low[near] - points
        reached = np.abs(distance) <= reach
        u = np.where(reached, origin[near] - points, 0) / bandwidth
        series = kernel.expand(u, np.copysign(1, distance))
        nearby = {name: powers[:, near] for name, powers in sums.items()}
        yield Neighbourhood(u, [reached * coefficient for coefficient in series], nearby)
