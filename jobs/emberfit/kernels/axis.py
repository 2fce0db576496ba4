"""The line along which each curve is smoothed: plain or logarithmic; open, bounded or a circle."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from emberfit.errors import SpecError

_MOST_TURNS = 32
_LEAST = math.ulp(0)


@dataclass(frozen=True)
class Axis:
    is_log: np.ndarray
    """For each curve."""
    bounds: tuple[float, float] = (-math.inf, math.inf)
    period: float | None = None

    def take(self, curves: np.ndarray) -> Self:
        return replace(self, is_log=self.is_log[curves])

    def forward(self, x: Any, curve: Any = slice(None)) -> np.ndarray:
        """From the data's units to those of the bandwidth."""
        if self.period:  # the end of the period stays, so that a grid over all of it is in order
            return np.where(x == self.period, x, np.mod(x, self.period))
        return np.where(self.is_log[curve], np.log(np.fmax(x, _LEAST)), x) if self._any_log else x

    def back(self, t: np.ndarray, curve: Any = slice(None)) -> np.ndarray:
        return np.where(self.is_log[curve], np.exp(np.fmin(t, 709)), t) if self._any_log else t

    def stretch(self, x: np.ndarray, curve: Any) -> Any:
        """What a density along the axis is divided by to be one in the data's units."""
        return np.where(self.is_log[curve], x, 1) if self._any_log else 1

    @property
    def limits(self) -> np.ndarray:
        """Each curve's lower and upper bound, along the axis."""
        bounds = np.outer(
            (0, self.period) if self.period else self.bounds, np.ones(len(self.is_log))
        )
        return np.where(self.is_log & (bounds <= 0), -np.inf, self.forward(bounds))

    def images(self, reach: np.ndarray) -> list[tuple[int, np.ndarray]]:
        """Each sign and shift for which a row at t also counts at sign · t + shift.

        A circle repeats its rows, and a bound reflects them. A shift that is not finite is void.
        """
        lower, upper = self.limits
        turns = math.ceil(np.max(reach / (upper - lower), initial=0))
        if turns > _MOST_TURNS:
            space = "period" if self.period else "bounds"
            raise SpecError(f"bandwidth: it is far wider than the {space}. Choose a smaller one.")
        shifts = [turn * (upper - lower) for turn in range(-turns, turns + 1) if turn]
        if self.period:
            return [(1, shift) for shift in shifts]
        images = [(-1, 2 * lower), (-1, 2 * upper)]
        images += [(1, 2 * shift) for shift in shifts]
        images += [(-1, 2 * (np.where(shift < 0, lower, upper) + shift)) for shift in shifts]
        return [(sign, shift) for sign, shift in images if np.isfinite(shift).any()]

    @property
    def _any_log(self) -> bool:
        return bool(self.is_log.any())
