"""The additive model as a family, fitted by backfitting inside reweighted least squares.

Each term is a random effect whose penalty is estimated along the way (Schall, 1991). So an id with
few rows stays near the average, and a curve that the data does not ask for stays straight.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from emberfit.execution.local import stop_if_cancelled
from emberfit.models.additive import Additive, Term
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.learner import Fit, Learner, fit_in_tasks
from emberfit.models.standardise import Standardiser

KNOTS = 24
SWEEPS = 20
ROWS_PER_LEVEL = 4
"""A number whose values repeat this often may be a code, so each value also gets an effect."""
_LINE_PENALTY = 10
_LARGEST_STEP = 4
"""On a link's scale. A longer Newton step overshoots."""


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    return fit_in_tasks(cv, settings, AdditiveLearner)


class _Smoother(ABC):
    """One term while it is fitted. `fitted` is its part of each row's raw score."""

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

    def model(self) -> Additive:
        (values, label, weight), count = self.rows, len(self.selector.names)
        standardiser = Standardiser.fit(values[:, :count])
        numbers = standardiser.apply(values[:, :count])
        curves, levels = _curves(numbers), self._levels(values)
        lines = np.column_stack([np.ones(len(label)), numbers])
        coefficients = self._backfit(lines, [*curves, *levels], label, weight)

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

    def _levels(self, values: np.ndarray) -> list[_Levels]:
        """Coarsest first, so that a brand takes what its products have in common."""
        names, repeats = self.selector.names, len(values) / ROWS_PER_LEVEL
        plain = set(self.data.features.encoder.numeric) - set(self.time_features)
        may_be_codes = [
            at
            for at, name in enumerate(names)
            if name in plain and KNOTS / 2 < len(np.unique(values[:, at])) <= repeats
        ]
        columns = [*may_be_codes, *range(len(names), values.shape[1])]
        return sorted((_Levels(at, values[:, at]) for at in columns), key=lambda t: len(t.points))

    def _backfit(
        self, lines: np.ndarray, terms: list[_Smoother], label: np.ndarray, weight: np.ndarray
    ) -> np.ndarray:
        """Fits the terms in place, and returns the lines' coefficients."""
        link, rows = self.objective.link, len(label)
        ridge = _LINE_PENALTY * np.diag(np.arange(lines.shape[1]) > 0)
        coefficients = np.zeros(lines.shape[1])
        coefficients[0] = link.raw(np.average(label, weights=weight))
        raw = lines @ coefficients
        for sweep in range(SWEEPS):
            stop_if_cancelled()
            residual, curvature = self.objective.newton_step(label, link.mean(raw))
            residual, curvature = self._damped(residual, curvature * weight)
            raw += residual
            freedom = sum(term.freedom for term in terms)
            dispersion = curvature @ residual**2 / max(rows - freedom, rows / 5)
            weighted = lines.T * curvature
            gram = weighted @ lines + dispersion * ridge + 1e-9 * np.eye(len(ridge))
            change = np.linalg.solve(gram, weighted @ residual - dispersion * ridge @ coefficients)
            coefficients += change
            residual -= lines @ change
            for term in terms:
                residual -= term.step(residual, curvature)
                if sweep >= 2:
                    term.adapt(dispersion)
            raw -= residual
        return coefficients

    def _damped(self, residual: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Shorter steps with more weight: the gradient, and so the optimum, stays the same."""
        if self.response.link == "identity":
            return residual, weight
        excess = np.maximum(np.abs(residual) / _LARGEST_STEP, 1)
        return residual / excess, weight * excess


def _curves(numbers: np.ndarray) -> list[_Curve]:
    shares = np.linspace(0.005, 0.995, KNOTS)
    knots = map(np.unique, np.quantile(numbers, shares, axis=0, method="nearest").T)
    return [_Curve(at, numbers[:, at], own) for at, own in enumerate(knots) if len(own) > 2]
