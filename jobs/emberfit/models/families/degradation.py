"""Fitting the wear model: a curve for each failed unit in Spark, then a prior over the curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import add

import numpy as np

from emberfit.engine.tasks import flat_map_reduce
from emberfit.features.encode import numbers
from emberfit.features.history import Trends, last_readings
from emberfit.features.moments import ratio
from emberfit.models.problem import Params, Problem, Trial
from emberfit.models.wear import Mode, Wear, wear_curve
from emberfit.tables.parts import CELL, NO_LABEL

MIN_UNITS = 10
MIN_ROWS = 10
MAX_UNITS = 2000
"""More than enough to estimate the prior; with more, the report says that a sample was used."""
MAX_MODES = 4
DIRECTIONS = 4
MIN_SIGNAL = 0.05
"""The share of a sensor's variance within lives that the curve must explain for it to count."""
WIDENING = 1.5
"""Lives are sampled this much wider than the prior, and weighted back, to reach its tails."""

_SHAPES = np.log([(a, b) for a in np.geomspace(0.3, 20, 24) for b in np.geomspace(0.6, 4, 16)])


@dataclass(frozen=True)
class Curve:
    """One failed unit's fit."""

    shape: np.ndarray
    """log(T, a, b)."""
    baseline: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray
    """The residuals' covariance."""
    signal: np.ndarray
    """The variance that the curve explains in each sensor."""


def fit(problem: Problem, settings: Sequence[Params]) -> list[Trial]:
    trends, trials = problem.data.features.step(Trends), [Trial(params) for params in settings]
    sensors = trends.sensors if trends else []
    curves, sampled = _failed_units(problem, sensors) if sensors else ([], False)
    for fold in problem.folds:
        known = [curve for cells, curve in curves if cells <= set(fold.train)]
        for trial in trials:
            trial.note = (
                f"The wear prior comes from a sample of {len(curves):,} units." if sampled else None
            )
            if len(known) < MIN_UNITS:
                trial.failure = f"it needs sensors and {MIN_UNITS} failed units in each fold"
            elif not _wearing(known).any():
                trial.failure = "no sensor follows a wear curve"
            else:
                cap, seed = problem.spec.cap or np.inf, problem.spec.seed
                trial.models.append(fit_wear(sensors, known, cap, seed, **trial.params))
    problem.score(trials)
    return trials


def _failed_units(
    problem: Problem, sensors: list[str]
) -> tuple[list[tuple[set[int], Curve]], bool]:
    """Each curve with the cells of its rows: a fold may use it only if it trains on them all."""
    data, cap = problem.data, problem.spec.cap or np.inf
    cells, quota = data.plan.cells("train", "validation"), -(-MAX_UNITS // len(data.parts))

    def of_part(part: str) -> Iterator[tuple[set[int], Curve]]:
        for batch in data.batches(part, cells):
            frame, readings = batch.frame, last_readings(batch.frame, sensors)
            cell, label = batch.table[CELL].to_numpy(), numbers(batch.table[data.target])
            for rows in frame.lives():
                own, left, age = (
                    set(np.unique(cell[rows]).tolist()),
                    label[rows][-1],
                    frame.age[rows],
                )
                if own <= {*cells, NO_LABEL} and left < cap and len(age) >= MIN_ROWS:
                    yield own - {NO_LABEL}, fit_curve(age, readings[rows], age[-1] + left)

    def first(part: str) -> list[list[list[tuple[set[int], Curve]]]]:
        return [[list(islice(of_part(part), quota + 1))]]

    by_part = flat_map_reduce(problem.spark, first, add, data.parts)
    return [c for found in by_part for c in found[:quota]], any(len(f) > quota for f in by_part)


def fit_curve(age: np.ndarray, readings: np.ndarray, life: float) -> Curve:
    """(a, b) is the posterior mean over a grid; the rest is least squares."""
    centred = readings - readings.mean(axis=0)
    squares = (centred**2).sum(axis=0)
    stride = 1 + len(age) // 5000
    curves = wear_curve(age[::stride, None] / life, *np.exp(_SHAPES.T))
    curves -= curves.mean(axis=0)
    explained = ratio(
        (curves.T @ centred[::stride]) ** 2,
        np.outer((curves**2).sum(axis=0), (centred[::stride] ** 2).sum(axis=0)),
    )
    log_likelihood = -len(curves) / 2 * np.log(np.maximum(1 - explained, 1e-12)).sum(axis=1)
    shape = np.average(_SHAPES, axis=0, weights=np.exp(log_likelihood - log_likelihood.max()))
    curve = wear_curve(age / life, *np.exp(shape))
    design = np.column_stack([np.ones(len(age)), curve])
    (baseline, amplitude), *_ = np.linalg.lstsq(design, readings)
    residuals = readings - design @ [baseline, amplitude]
    noise = residuals.T @ residuals / len(age)
    return Curve(
        np.append(np.log(life), shape),
        baseline,
        amplitude,
        noise,
        squares / len(age) - np.diag(noise),
    )


def fit_wear(
    sensors: list[str], curves: list[Curve], cap: float, seed: int, modes: int | None, samples: int
) -> Wear:
    used = _wearing(curves)
    shape = np.array([curve.shape for curve in curves])
    baseline = np.array([curve.baseline[used] for curve in curves])
    amplitude = np.array([curve.amplitude[used] for curve in curves])
    noise = np.mean([curve.noise for curve in curves], axis=0)[np.ix_(used, used)]
    origin = baseline.mean(axis=0)
    directions = _directions(noise, np.vstack([amplitude, baseline - origin]))
    start, rise = (baseline - origin) @ directions, amplitude @ directions
    mode = _fault_modes(start + rise, modes, seed)
    names = [name for name, kept in zip(sensors, used, strict=True) if kept]
    strength = (amplitude**2).mean(axis=0) / np.maximum(np.diag(noise), 1e-12)
    return Wear(
        sensors=names,
        origin=origin,
        directions=directions,
        modes=[
            _prior(shape[own], start[own], rise[own], own.mean(), samples, seed)
            for own in (mode == each for each in np.unique(mode))
        ],
        cap=cap,
        importance=dict(zip(names, strength.tolist(), strict=True)),
    )


def _wearing(curves: list[Curve]) -> np.ndarray:
    signal = np.mean([curve.signal for curve in curves], axis=0)
    noise = np.mean([np.diag(curve.noise) for curve in curves], axis=0)
    return signal > MIN_SIGNAL * (signal + noise)


def _directions(noise: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Whiten the noise, then keep the directions in which wear and units differ most."""
    variances, axes = np.linalg.eigh(noise)
    whiten = axes / np.sqrt(np.maximum(variances, 1e-6 * np.mean(differences**2)))
    _, _, principal = np.linalg.svd(differences @ whiten, full_matrices=False)
    return whiten @ principal[:DIRECTIONS].T


def _fault_modes(end: np.ndarray, modes: int | None, seed: int) -> np.ndarray:
    """Cluster the states in which units failed; BIC chooses how many clusters, unless told."""
    from sklearn.mixture import GaussianMixture

    counts = [min(modes, len(end))] if modes else range(1, MAX_MODES + 1)
    fits = [GaussianMixture(count, n_init=3, random_state=seed).fit(end) for count in counts]
    groupings = [mixture.predict(end) for mixture in sorted(fits, key=lambda m: m.bic(end))]
    sizeable = (mode for mode in groupings if np.unique_counts(mode).counts.min() >= MIN_UNITS)
    return next(sizeable, np.zeros(len(end), int))


def _prior(
    shape: np.ndarray, start: np.ndarray, rise: np.ndarray, share: float, samples: int, seed: int
) -> Mode:
    drawn, log_weight = _sample_shapes(shape, samples, seed)
    centre = shape.mean(axis=0)
    design, at_samples = (np.insert(values - centre, 0, 1, axis=1) for values in (shape, drawn))
    solve = np.linalg.pinv(design)
    unexplained = np.eye(len(shape)) - design @ solve
    # Units fail at a threshold, so their end states vary little in some direction: find it.
    end = unexplained @ (start + rise)
    _, rotation = np.linalg.eigh(end.T @ end)
    pairs = np.stack([start @ rotation, rise @ rotation], axis=2).swapaxes(0, 1)
    residuals = unexplained @ pairs
    covariance = residuals.mT @ residuals / (len(shape) - design.shape[1]) + 1e-4 * np.eye(2)
    life, a, b = np.exp(drawn.T)
    return Mode(
        life=life,
        a=np.minimum(a, 100),
        b=b,
        log_weight=log_weight + np.log(share),
        rotation=rotation,
        mean=(at_samples @ solve @ pairs).mT,
        precision=np.linalg.inv(covariance),
    )


def _sample_shapes(shape: np.ndarray, samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Quasi-random draws of log(T, a, b), and their log weights under the fitted Gaussian."""
    from scipy.special import logsumexp, ndtri
    from scipy.stats.qmc import Halton

    normal = ndtri(Halton(3, rng=seed).random(samples))
    normal[:, 0] *= WIDENING
    log_weight = -(normal[:, 0] ** 2) * (1 - WIDENING**-2) / 2
    root = np.linalg.cholesky(np.cov(shape.T) + 1e-6 * np.eye(3))
    return shape.mean(axis=0) + normal @ root.T, log_weight - logsumexp(log_weight)
