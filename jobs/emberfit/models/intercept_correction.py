"""Carrying a model's recent bias forward, as forecasters do after a shift in level.

A model fitted on all of history follows a shift in its last weeks only in part. The mean
residual of each period is smoothed exponentially, and the last value is added to later rows'
predictions, damped with their distance. Backtests on the training periods choose both rates.
"""

from itertools import product
from typing import Self

import numpy as np

from emberfit.features.stored import Stored
from emberfit.models.links import LINKS, LinkName

MAX_PERIODS, MIN_PERIODS = 100, 12
_HORIZON = 0.1
"""How far the backtests look ahead, as a share of the periods."""
_DISCOUNTS = (0.2, 0.4, 0.6, 0.75, 0.9)
_DAMPINGS = (1.0, 0.97, 0.9, 0.75, 0.5)
_MIN_GAIN = 0.1
"""The share of the periods' squared bias that a correction must explain, or it is noise."""


class InterceptCorrection(Stored):
    time: str
    """The column."""
    last: float
    period: float
    shift: float
    damping: float
    """What is left of the shift after each period."""
    link: LinkName = "identity"
    """On whose scale the shift is: with the log link, it is a share of the prediction."""

    @classmethod
    def fit(
        cls, column: str, link: LinkName, time: np.ndarray, residual: np.ndarray, weight: np.ndarray
    ) -> Self | None:
        """None where one period's bias says little of the next's."""
        times = np.unique(time[np.isfinite(time)])
        if len(times) < MIN_PERIODS:
            return None
        first, last = np.nanquantile(time, 0.01), times[-1]  # a stray early date is no period
        period = max((last - first) / MAX_PERIODS, np.median(np.diff(times)))
        _, index = np.unique(np.round((time[time >= first] - last) / period), return_inverse=True)
        rows, sums = (np.bincount(index, own[time >= first]) for own in (weight, weight * residual))
        if len(rows) < MIN_PERIODS:
            return None

        levels = {discount: _smoothed(sums, rows, discount) for discount in _DISCOUNTS}
        errors = {
            (discount, damping): _backtest(sums / rows, rows, levels[discount], damping)
            for discount, damping in product(_DISCOUNTS, _DAMPINGS)
        }
        discount, damping = min(errors, key=errors.__getitem__)
        uncorrected = _backtest(sums / rows, rows, levels[discount], 0)
        if errors[discount, damping] >= (1 - _MIN_GAIN) * uncorrected:
            return None
        shift = levels[discount][-1]
        return cls(time=column, last=last, period=period, shift=shift, damping=damping, link=link)

    def apply(self, prediction: np.ndarray, time: np.ndarray) -> np.ndarray:
        """Rows of the periods that the model learned from need nothing."""
        ahead = np.fmax(time - self.last, 0) / self.period
        shift = np.where(ahead > 0, self.shift * self.damping**ahead, 0)
        return prediction + shift * LINKS[self.link].slope(prediction)


def _smoothed(sums: np.ndarray, rows: np.ndarray, discount: float) -> np.ndarray:
    """After each period, the mean of the rows so far, with older periods discounted."""
    weights = discount ** np.arange(len(rows))
    return (np.convolve(sums, weights) / np.convolve(rows, weights))[: len(rows)]


def _backtest(bias: np.ndarray, rows: np.ndarray, level: np.ndarray, damping: float) -> float:
    horizons = range(1, 1 + round(_HORIZON * len(bias)))
    return sum(rows[h:] @ (bias[h:] - damping**h * level[:-h]) ** 2 for h in horizons)
