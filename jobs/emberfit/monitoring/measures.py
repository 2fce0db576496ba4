"""What is judged of a model, and the sums from which it is. Live and held-out rows share both."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa

from emberfit.dataset.partitions import numbers
from emberfit.features.censoring import Censoring, Outcomes
from emberfit.features.target import Target
from emberfit.models.links import LINKS
from emberfit.models.metrics import error_terms
from emberfit.models.objectives import OBJECTIVES, Objective
from emberfit.spec.data import Life

POOLS = 64
"""Rows are dealt into so many pools, whose differences show the noise. A unit stays in one."""


@dataclass(frozen=True)
class Measure:
    output: str
    """The column of predictions."""
    target: Target
    horizon: float | None = None
    """For a fleet: how long after a row its outcome is settled."""

    @classmethod
    def all_of(cls, target: Target, life: Life | None) -> list[Self]:
        """A fleet's risks or, with none, its remaining life up to the cap."""
        if not life:
            return [cls("prediction", target)]
        risk = Target(column=target.column, loss="binary")
        risks = [cls(name, risk, h) for name, h in life.risks.items()]
        return risks or [cls("prediction", Target(column=target.column), life.cap)]

    @property
    def objective(self) -> Objective:
        return OBJECTIVES[self.target.loss]

    @property
    def is_risk(self) -> bool:
        return self.output != "prediction"

    @property
    def is_relative(self) -> bool:
        """Whether errors grow with the prediction, so that a bias is a share of it."""
        return self.objective.link is not LINKS["identity"]

    def settled(self, rows: pd.DataFrame, now: float) -> pd.DataFrame:
        """The rows whose horizon has passed, with `prediction`, `actual` and `weight`.

        One that a service or its last reading cut short weighs nothing, and others stand in for
        it. Judging a row before its horizon would count early failures, but no survivals.
        """
        rows = rows.assign(prediction=rows[self.output]).dropna(subset="prediction")
        if not (horizon := self.horizon):
            return rows
        rows = rows[rows.time + horizon <= now]
        outcomes = Outcomes(rows.observed.to_numpy(), rows.failed.to_numpy(bool))
        weight = Censoring.of(outcomes).weights(outcomes, horizon) if len(rows) else 1
        life = np.minimum(outcomes.observed, horizon)
        actual = outcomes.fail_within(horizon).astype(float) if self.is_risk else life
        return rows.assign(actual=actual, weight=rows.weight * weight)

    def terms(self, rows: pd.DataFrame) -> pd.DataFrame:
        """What is summed for each row that has weight, in units of the target's scale."""
        rows = rows[rows.weight > 0].assign(exposure=1.0)
        terms = pd.DataFrame(dict(error_terms(rows, self.target, baseline=0)), rows.index)
        predicted = rows.weight * rows.prediction / self.target.scale
        return terms.assign(predicted=predicted, error=predicted - terms.gap)


def truth_of(
    table: pa.Table, target: Target, life: tuple[str, str] | None
) -> dict[str, np.ndarray]:
    """Each row's weight and its `actual` value or, from the columns of its observed and uncapped
    life, its outcome. NaN where there is none."""
    weight = {"weight": np.array(target.weights(table))}
    if not life:
        return weight | {"actual": target.values(table)}
    observed, uncapped = (numbers(table[name]) for name in life)
    return weight | {"observed": observed, "failed": 1.0 * ~np.isnan(uncapped)}


def sums_of(terms: pd.DataFrame, rows: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    return terms.groupby([rows[name][terms.index] for name in by]).sum()


def add_sums(one: pd.DataFrame, other: pd.DataFrame) -> pd.DataFrame:
    return one.add(other, fill_value=0) if len(one) and len(other) else max(one, other, key=len)
