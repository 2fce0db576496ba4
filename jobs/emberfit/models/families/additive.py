"""The additive model as a family, fitted by backfitting inside reweighted least squares.

Each term is a random effect whose penalty is estimated along the way (Schall, 1991). So an id with
few rows stays near the average, and a curve that the data does not ask for stays straight.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from emberfit.execution.local import stop_if_cancelled
from emberfit.models.additive import Additive, Term
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.learner import (
    Fit,
    Learner,
    fit_in_tasks,
    has_trends_of_units,
    sample_of_trends,
)
from emberfit.models.objectives import Objective
from emberfit.models.standardise import Standardiser

KNOTS = 24
SWEEPS, FIRST_SWEEPS = 24, 6
ROWS_PER_LEVEL = 1.5
"""A number whose values repeat this often may be a code. Each value gets an effect if, after the
first sweeps, rows that share one still err alike."""
_TELLING = 4
"""Standard errors."""
_LINE_PENALTY = 30
"""The least. Each line's rises as far as its slope looks like noise (MacKay, 1992)."""
_FIXED_SWEEPS = 2
"""Before penalties adapt."""


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    trials = fit_in_tasks(cv, settings, AdditiveLearner)
    if sample_of_trends(cv.data) < cv.training_rows:
        for trial in trials:
            trial.note = f"The additive model saw about {sample_of_trends(cv.data):,} rows."
    return trials


class _Smoother(ABC):
    """One term while it is fitted."""

    def __init__(self, column: int, points: np.ndarray, penalty: float) -> None:
        self.column, self.points, self.penalty = column, points, penalty
        self.effects, self.freedom, self.roughness = np.zeros(len(points)), 0.0, 0.0

    @abstractmethod
    def step(self, residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """Move the effects towards the residuals. Returns the change for each row."""

    def adapt(self, dispersion: float) -> None:
        """Half-way, since the other terms are still moving too."""
        estimate = dispersion * self.freedom / (self.roughness + 1e-300)
        self.penalty = np.sqrt(self.penalty * np.clip(estimate, 0.1, 1e4))

    def term(self) -> Term:
        return Term(column=self.column, points=self.points, effects=self.effects)


class _Levels(_Smoother):
    def __init__(self, column: int, values: np.ndarray) -> None:
        points, self.level = np.unique(values, return_inverse=True)
        super().__init__(column, points, 10)

    def step(self, residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
        mass, pull = (np.bincount(self.level, own) for own in (weight, weight * residual))
        change = (pull - self.penalty * self.effects) / (mass + self.penalty)
        self.effects = self.effects + change
        self.freedom = max((mass / (mass + self.penalty)).sum() - 1, 0)
        self.roughness = float(self.effects @ self.effects)
        return change[self.level]

    def is_telling(self, gradient: np.ndarray) -> bool:
        """A score test, on the products of each pair of rows that share a level."""
        sums, squares = (np.bincount(self.level, own) for own in (gradient, gradient**2))
        return (sums**2 - squares).sum() > _TELLING * np.sqrt(2 * squares @ squares)


class _Curve(_Smoother):
    """Straight between its knots, with a penalty on the steps from one to the next."""

    def __init__(self, column: int, values: np.ndarray, knots: np.ndarray) -> None:
        super().__init__(column, knots, 100)
        position = np.interp(values, knots, np.arange(len(knots)))
        self.left = np.minimum(position.astype(int), len(knots) - 2)
        self.across = position - self.left
        steps = np.diff(np.eye(len(knots)), axis=0)
        self.shape = steps.T @ steps + 1e-3 * np.eye(len(knots))

    def step(self, residual: np.ndarray, weight: np.ndarray) -> np.ndarray:
        to_right = weight * self.across
        terms = weight, to_right, to_right * self.across, weight * residual, to_right * residual
        mass, right, square, pull, right_pull = (
            np.bincount(self.left, term, len(self.points) - 1) for term in terms
        )
        gram = np.diag(_onto_knots(mass - 2 * right + square, square))
        gram += np.diag(right - square, 1) + np.diag(right - square, -1)
        prior = self.penalty * self.shape
        inverse = np.linalg.inv(gram + prior)
        change = inverse @ (_onto_knots(pull - right_pull, right_pull) - prior @ self.effects)
        self.effects = self.effects + change
        self.freedom = max((inverse * gram).sum() - 1, 0)
        self.roughness = self.effects @ self.shape @ self.effects
        return change[self.left] + np.diff(change)[self.left] * self.across


def _onto_knots(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return np.append(left, 0) + np.append(0, right)


class AdditiveLearner(Learner):
    def learn(self, params: Params, deadline: float) -> Fit:
        return self.judged(self.model())

    @cached_property
    def rows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        share = sample_of_trends(self.data) / self.data.plan.rows(self.fold.train)
        return self.read_rows(share)

    def model(self) -> Additive:
        (values, label, weight), count = self.rows, len(self.selector.names)
        standardiser = Standardiser.fit(values[:, :count])
        numbers = standardiser.apply(values[:, :count])
        categories = [_Levels(at, values[:, at]) for at in range(count, values.shape[1])]
        # Coarsest first, so that a make takes what its models have in common.
        levels = sorted(categories, key=lambda own: len(own.points))
        # A life's trends change slowly, so a curve through them would follow single units.
        is_straight = has_trends_of_units(self.data)
        curves = [] if is_straight else _curves(numbers)
        fit = _Backfit(self.objective, numbers, label, weight, [*curves, *levels])
        fit.sweep(FIRST_SWEEPS)
        possible = () if is_straight else self._possible_codes(values)
        codes = [own for own in possible if own.is_telling(fit.gradient())]
        levels += codes
        fit.terms += codes
        fit.sweep(SWEEPS - FIRST_SWEEPS)
        coefficients = fit.coefficients

        effects = np.append(np.abs(coefficients[1:]), np.zeros(len(self.selector.categories)))
        for term in (*curves, *levels):
            effects[term.column] += term.effects.std()
        is_time = np.isin(self.selector.names, self.time_features)
        is_capped = self.response.link == "log" and self.data.plan.by != "time"
        return Additive(
            selector=self.selector,
            standardiser=standardiser,
            low=np.where(is_time, -np.inf, numbers.min(axis=0)),
            high=np.where(is_time, np.inf, numbers.max(axis=0)),
            slopes=coefficients[1:],
            intercept=coefficients[0],
            curves=[curve.term() for curve in curves],
            levels=[term.term() for term in levels],
            ceiling=self.objective.link.raw(label.max()) if is_capped else np.inf,
            response=self.response,
            importance=self.named(effects),
        )

    def _possible_codes(self, values: np.ndarray) -> Iterator[_Levels]:
        plain = set(self.data.features.encoder.numeric) - set(self.time_features)
        for at, name in enumerate(self.selector.names):
            distinct = len(np.unique(values[:, at])) if name in plain else 0
            if KNOTS / 2 < distinct <= len(values) / ROWS_PER_LEVEL:
                yield _Levels(at, values[:, at])


class _Backfit:
    """Each sweep takes a Newton step: the lines together, and then each term in turn."""

    def __init__(
        self,
        objective: Objective,
        numbers: np.ndarray,
        label: np.ndarray,
        weight: np.ndarray,
        terms: list[_Smoother],
    ) -> None:
        self.objective, self.label, self.weight, self.terms = objective, label, weight, terms
        self.lines = np.column_stack([np.ones(len(label)), numbers])
        self.coefficients = np.zeros(self.lines.shape[1])
        self.coefficients[0] = objective.link.raw(np.average(label, weights=weight))
        self.penalties = np.full(numbers.shape[1], float(_LINE_PENALTY))
        self.raw, self.sweeps = self.lines @ self.coefficients, 0

    def sweep(self, times: int) -> None:
        for _ in range(times):
            stop_if_cancelled()
            residual, curvature, dispersion = self._step()
            aim = self.raw + residual
            residual -= self._step_lines(residual, curvature, dispersion)
            for term in self.terms:
                residual -= term.step(residual, curvature)
                if self.sweeps >= _FIXED_SWEEPS:
                    term.adapt(dispersion)
            self.raw, self.sweeps = aim - residual, self.sweeps + 1

    def gradient(self) -> np.ndarray:
        residual, curvature, _ = self._step()
        return residual * curvature

    def _step(self) -> tuple[np.ndarray, np.ndarray, float]:
        """Each row's residual and weight, and the variance of a row of unit weight."""
        objective, rows = self.objective, len(self.label)
        residual, curvature = objective.newton_step(self.label, objective.link.mean(self.raw))
        # Shorter steps with more weight: the gradient, and so the optimum, stays the same.
        excess = np.maximum(np.abs(residual) / objective.link.longest_step, 1)
        residual, curvature = residual / excess, self.weight * curvature * excess
        free = max(rows - sum(term.freedom for term in self.terms), rows / 5)
        return (
            residual,
            curvature,
            1 if objective.is_probability else curvature @ residual**2 / free,
        )

    def _step_lines(self, residual: np.ndarray, weight: np.ndarray, noise: float) -> np.ndarray:
        ridge, weighted = np.append(0, noise * self.penalties) + 1e-9, self.lines.T * weight
        inverse = np.linalg.inv(weighted @ self.lines + np.diag(ridge))
        change = inverse @ (weighted @ residual - ridge * self.coefficients)
        self.coefficients += change
        if self.sweeps >= _FIXED_SWEEPS:
            freedom = 1 - ridge * inverse.diagonal()
            estimate = freedom[1:] / (self.coefficients[1:] ** 2 + 1e-12)
            self.penalties = np.sqrt(self.penalties * np.clip(estimate, _LINE_PENALTY, 1e6))
        return self.lines @ change


def _curves(numbers: np.ndarray) -> list[_Curve]:
    shares = np.linspace(0.005, 0.995, KNOTS)
    knots = map(np.unique, np.quantile(numbers, shares, axis=0, method="nearest").T)
    return [_Curve(at, numbers[:, at], own) for at, own in enumerate(knots) if len(own) > 2]
