"""Kernel ridge as a family: a recursive feature machine (Radhakrishnan and others, Science, 2024).

A fit's average gradient outer product shows which directions matter, and becomes the metric of the
next fit. The metric and the penalty are chosen on a sample, by leave-one-out error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import cho_solve, lapack

from emberfit.execution.local import stop_if_cancelled
from emberfit.models.cross_validation import CrossValidation, Params, Trial
from emberfit.models.kernel_ridge import (
    Divide,
    Embedding,
    KernelRidge,
    Region,
    kernel_rows,
    squared_distances,
)
from emberfit.models.learner import Fit, Learner, fit_in_tasks
from emberfit.models.standardise import Standardiser

SAMPLE = 1500
METRIC_ROUNDS = 4
METRIC_POWER = 0.7
BANDWIDTH = 2
"""In root-mean-square distances between rows."""
OVERLAP = 0.05
"""The share of rows past a region's border that it also learns from."""
MAX_INDICATORS, MIN_ROWS = 30, 5
"""For each category column, and for each of its indicators."""
_LEAST_GAIN = 0.005


def fit(cv: CrossValidation, settings: Sequence[Params]) -> list[Trial]:
    return fit_in_tasks(cv, settings, KernelLearner)


def _solve(
    points: np.ndarray, label: np.ndarray, ridge: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients, and the Cholesky factor of the penalised kernel."""
    stop_if_cancelled()
    gram, end = np.empty((len(points), len(points))), 0
    for block in kernel_rows(points, points):
        gram[end : (end := end + len(block))] = block
    gram[np.diag_indices_from(gram)] = 1 + ridge
    factor, _ = lapack.dpotrf(gram.T, lower=True, overwrite_a=True)
    return cho_solve((factor, True), label, check_finite=False), factor


@dataclass(frozen=True)
class _Candidate:
    """A metric and a penalty, on the sample."""

    rows: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    metric: np.ndarray
    penalty: float

    @cached_property
    def _solution(self) -> tuple[np.ndarray, np.ndarray]:
        """The coefficients, and each row's residual had it been left out."""
        centred = self.label - np.average(self.label, weights=self.weight)
        coefficients, factor = _solve(self.rows @ self.metric, centred, self.penalty / self.weight)
        inverse, _ = lapack.dtrtri(factor, lower=True, overwrite_c=True)
        return coefficients, coefficients / np.einsum("ij,ij->j", inverse, inverse)

    @property
    def left_out(self) -> np.ndarray:
        return self.label - self._solution[1]

    @property
    def error(self) -> float:
        return self.weight @ self._solution[1] ** 2

    @cached_property
    def gradient_products(self) -> np.ndarray:
        points = self.rows @ self.metric
        distance = np.sqrt(squared_distances(points, points))
        root = np.sqrt(distance)
        # A row's own kernel, and that of a copy of it, has no slope there.
        pull = np.divide(np.exp(-distance * root), root, np.zeros_like(root), where=root > 1e-3)
        pull *= self._solution[0]
        gradients = (pull.sum(axis=1)[:, None] * points - pull @ points) @ self.metric.T
        return gradients.T @ gradients

    def with_metric(self, metric: np.ndarray) -> Self:
        spread = np.sqrt(2 * (self.rows @ metric).var(axis=0).sum())
        return replace(self, metric=metric / (BANDWIDTH * spread or 1))

    def with_full_metric(self) -> Self:
        values, vectors = np.linalg.eigh(self.gradient_products)
        kept = values >= 1e-8 * values[-1]
        return self.with_metric(vectors[:, kept] * values[kept] ** (METRIC_POWER / 2))

    def with_diagonal_metric(self) -> Self:
        return self.with_metric(np.diag(self.gradient_products.diagonal() ** (METRIC_POWER / 2)))

    def improved(self, change: Callable[[Self], Self], most: int) -> Self:
        """Changed for as long as that helps."""
        if most and (changed := change(self)).error < (1 - _LEAST_GAIN) * self.error:
            return changed.improved(change, most - 1)
        return self

    def tuned(self) -> Self:
        changes = type(self).with_full_metric, type(self).with_diagonal_metric
        best = min((self.improved(own, METRIC_ROUNDS) for own in changes), key=lambda c: c.error)
        smoother = best.improved(lambda own: replace(own, penalty=own.penalty * 4), 3)
        if smoother is not best:
            return smoother
        return best.improved(lambda own: replace(own, penalty=own.penalty / 4), 3)


class KernelLearner(Learner):
    def learn(self, params: Params, deadline: float) -> Fit:
        values, label, weight = self.rows
        embedding, link = self._embedding(values), self.objective.link
        rows, evened = embedding.apply(values), link.evened(label)
        sample = np.random.default_rng(self.seed).permutation(len(rows))[:SAMPLE]
        even = np.eye(rows.shape[1])
        first = _Candidate(rows[sample], evened[sample], weight[sample], even, 0.02)
        best = first.with_metric(even).tuned()
        metric = _single(best.metric)
        regions = _regions(_single(rows @ metric), evened, best.penalty / weight, params["region"])
        raw = link.from_evened(best.left_out)
        intercept, slope = self._calibration(raw, label[sample], weight[sample])
        reach = np.bincount(
            [*range(len(self.selector.names)), *embedding.columns],
            np.linalg.norm(metric, axis=1) * rows.std(axis=0),
            values.shape[1],
        )
        model = KernelRidge(
            selector=self.selector,
            embedding=embedding,
            metric=metric,
            regions=regions,
            intercept=intercept,
            slope=slope,
            response=self.response,
            importance=self.named(reach),
        )
        return self.judged(model)

    def _embedding(self, values: np.ndarray) -> Embedding:
        """Each column has at least one indicator, so that the rows always have a dimension."""
        count = len(self.selector.names)
        indicators = [
            (column, code)
            for column in range(count, values.shape[1])
            for code in range(MAX_INDICATORS)  # codes count from the commonest
            if code == 0 or np.count_nonzero(values[:, column] == code) >= MIN_ROWS
        ]
        columns, codes = np.array(indicators, int).reshape(-1, 2).T
        standardiser = Standardiser.fit(values[:, :count])
        return Embedding(standardiser=standardiser, columns=columns, codes=codes)

    def _calibration(self, raw: np.ndarray, label: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """The line that makes left-out predictions right under the objective, as Platt's does."""
        link, lines = self.objective.link, np.column_stack([np.ones(len(raw)), raw])
        line = np.array([link.raw(np.average(label, weights=weight)), 0])
        for _ in range(25):
            residual, curvature = self.objective.newton_step(label, link.mean(lines @ line))
            weighted = lines.T * (weight * curvature)
            step = np.linalg.solve(weighted @ lines + 1e-3 * np.eye(2), weighted @ residual)
            line += step / max(1, np.abs(lines @ step).max() / 3)
        return line


def _regions(
    points: np.ndarray, label: np.ndarray, ridge: np.ndarray, most: int
) -> Divide | Region:
    """Halve the points along their main axis until each part is small enough to solve."""
    if len(points) <= most:
        level = np.average(label, weights=1 / ridge)
        coefficients = _solve(points, label - level, ridge)[0]
        return Region(points=points, coefficients=coefficients, level=level)
    direction = np.linalg.eigh(np.atleast_2d(np.cov(points.T)))[1][:, -1]
    order, size = np.argsort(points @ direction), round(len(points) * (0.5 + OVERLAP))
    below, above = (
        _regions(points[own], label[own], ridge[own], most) for own in (order[:size], order[-size:])
    )
    # A little off the median, which is some row's own position: rounding must not pick its side.
    threshold = np.median(points @ direction) + 1e-6
    return Divide(direction=direction, threshold=threshold, below=below, above=above)


def _single(values: np.ndarray) -> np.ndarray:
    """Rounded as they will be stored."""
    return values.astype(np.float32).astype(float)
