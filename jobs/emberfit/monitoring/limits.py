"""When live error or bias is past noise, and large enough to matter.

Both are ratios of sums, so one rule serves both. A period may stray from what training's held-out
rows promised by chance, since it has only so many rows, and because periods truly differ, as the
held-out ones did. The limit lies past both, as on a control chart, and past the tolerance.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from emberfit.monitoring.measures import Measure
from emberfit.monitoring.timeline import FEWEST_ROWS

SIGMAS, MOST_SIGMAS = 3, 6


@dataclass(frozen=True)
class Ratio:
    """Σ top ÷ Σ bottom over some pools of rows, and its variance by chance."""

    value: float
    variance: float
    rows: float

    @classmethod
    def of(cls, pools: pd.DataFrame, top: str, bottom: str) -> Self:
        tops, bottoms, count = pools[top].to_numpy(), pools[bottom].to_numpy(), len(pools)
        total = bottoms.sum() or np.nan
        value = tops.sum() / total
        spread = np.sum(((tops - value * bottoms) / total) ** 2) * count / max(count - 1, 1)
        return cls(value, spread, pools["rows"].sum())


@dataclass(frozen=True)
class Promise:
    """What the held-out rows showed of one ratio."""

    top: str
    bottom: str
    overall: Ratio
    row_variance: float
    """Of a period's ratio by chance, times its rows."""
    between: float
    """How far a period may lie from the rest, besides chance."""

    @classmethod
    def of(cls, sums: pd.DataFrame, top: str, bottom: str) -> Self:
        """`sums` are by period and pool."""
        from scipy.special import ndtr, stdtrit

        overall = Ratio.of(sums.groupby("pool").sum(), top, bottom)
        periods = [Ratio.of(own, top, bottom) for _, own in sums.groupby("period")]
        periods = [own for own in periods if own.rows >= FEWEST_ROWS and np.isfinite(own.value)]
        if len(periods) < 2:
            return cls(top, bottom, overall, overall.variance * overall.rows, 0)
        values, variances, rows = np.array([[p.value, p.variance, p.rows] for p in periods]).T
        excess = max(values.var(ddof=1) - variances.mean(), 0) * (1 + 1 / len(periods))
        # Few periods tell little of their spread, which Student's t allows for.
        sigmas = min(stdtrit(len(periods) - 1, ndtr(SIGMAS)), MOST_SIGMAS)
        return cls(top, bottom, overall, (variances * rows).mean(), sigmas * excess**0.5)

    def live(self, pools: pd.DataFrame) -> Ratio:
        """Its variance is at least training's, since a few rows may agree by luck."""
        own = Ratio.of(pools, self.top, self.bottom)
        return Ratio(own.value, max(own.variance, self.row_variance / own.rows), own.rows)

    def noise(self, live: Ratio) -> float:
        return float(
            np.hypot(SIGMAS * (live.variance + self.overall.variance) ** 0.5, self.between)
        )


@dataclass(frozen=True)
class Tested:
    value: float
    low: float
    high: float
    variance: float

    @property
    def is_past(self) -> bool:
        return bool(self.value < self.low or self.value > self.high)

    def agrees_with(self, other: Self) -> bool:
        return bool(abs(self.value - other.value) <= SIGMAS * self.variance**0.5)


@dataclass(frozen=True)
class Limits:
    measure: Measure
    loss: Promise
    bias: Promise
    """A share of the predictions for amounts, counts and chances; else in the target's units."""
    least_loss: float
    least_bias: float
    """The smallest rise in the mean loss, and the smallest bias, that matter."""

    @classmethod
    def of(cls, measure: Measure, held_out: pd.DataFrame, tolerance: float) -> Self:
        objective, total = measure.objective, held_out.sum()
        is_share = measure.is_relative
        loss = Promise.of(held_out, "loss", "weight")
        bias = Promise.of(held_out, "error", "predicted" if is_share else "weight")
        power = np.log2(objective.score(2, 1))  # the metric is this power of the mean loss
        least_loss = loss.overall.value * ((1 + tolerance) ** (1 / power) - 1)
        spread = max(total.gap_squared / total.weight - (total.gap / total.weight) ** 2, 0) ** 0.5
        return cls(measure, loss, bias, least_loss, tolerance * (1 if is_share else spread))

    def test(self, pools: pd.DataFrame) -> dict[str, Tested]:
        """The mean loss, as `error`, and the `bias`. Too few rows have no limits."""
        loss, bias = self.loss.live(pools), self.bias.live(pools)
        unlimited = 0 if loss.rows >= FEWEST_ROWS else np.inf
        most = self.loss.overall.value + max(self.loss.noise(loss), self.least_loss, unlimited)
        # The final fit may have removed the held-out bias, or not.
        low, high = sorted([0, self.bias.overall.value])
        margin = max(self.bias.noise(bias), self.least_bias, unlimited)
        return {
            "error": Tested(loss.value, -np.inf, most, loss.variance),
            "bias": Tested(bias.value, low - margin, high + margin, bias.variance),
        }

    def recent_faults(self, sums: pd.DataFrame) -> tuple[list[float], dict[str, Tested]]:
        """The latest 1, 2, 4, … periods: the fewest that are past a limit, and those tests.

        Together they show what each has too few rows for. They count only if the latest period
        agrees with them, so that a fault which has passed raises no alert.
        """
        periods = sorted(sums.index.unique("period"))
        latest = self.test(sums.loc[periods[-1]])
        for power in range((len(periods) - 1).bit_length() + 1):
            recent = periods[-(2**power) :]
            tests = self.test(sums.loc[recent].groupby("pool").sum())
            past = {n: t for n, t in tests.items() if t.is_past and latest[n].agrees_with(t)}
            if past:
                return recent, past
        return [], {}
