"""Fitting the wear model: a curve for each failed unit, then a prior over the curves."""

from dataclasses import dataclass

import numpy as np

from emberfit.features.moments import ratio
from emberfit.models.wear import Mode, Wear, wear_curve

MIN_UNITS = 10
"""In a fault mode."""
MAX_MODES = 4
MIN_SIGNAL = 0.05
"""The share of a sensor's variance within lives that the curve must explain for it to count."""
WIDENING = 1.5
"""Lives are sampled this much wider than the prior, and weighted back, to reach its tails."""
SHAPE_ROWS = 5000
"""Longer lives are thinned to about this many rows while (a, b) is searched."""

_SHAPES = np.log([(a, b) for a in np.geomspace(0.3, 20, 24) for b in np.geomspace(0.6, 4, 16)])


@dataclass(frozen=True)
class WearCurve:
    """One failed unit's fit."""

    shape: np.ndarray
    """log(T, a, b)."""
    baseline: np.ndarray
    amplitude: np.ndarray
    noise: np.ndarray
    """The residuals' covariance."""
    variance: np.ndarray
    """Each sensor's, over the life."""


def fit_curve(age: np.ndarray, readings: np.ndarray, life: float) -> WearCurve:
    stride = 1 + len(age) // SHAPE_ROWS
    shape = _curve_shape(age[::stride] / life, readings[::stride])
    design = np.column_stack([np.ones(len(age)), wear_curve(age / life, *np.exp(shape))])
    (baseline, amplitude), *_ = np.linalg.lstsq(design, readings)
    residuals = readings - design @ [baseline, amplitude]
    noise = residuals.T @ residuals / len(age)
    shape = np.append(np.log(life), shape)
    return WearCurve(shape, baseline, amplitude, noise, readings.var(axis=0))


def _curve_shape(used: np.ndarray, readings: np.ndarray) -> np.ndarray:
    """The posterior mean of log(a, b) over a grid, with each sensor's own noise."""
    curves = wear_curve(used[:, None], *np.exp(_SHAPES.T))
    curves, readings = curves - curves.mean(axis=0), readings - readings.mean(axis=0)
    scales = np.outer((curves**2).sum(axis=0), (readings**2).sum(axis=0))
    unexplained = np.maximum(1 - ratio((curves.T @ readings) ** 2, scales), 1e-12)
    log_likelihood = -len(used) / 2 * np.log(unexplained).sum(axis=1)
    return np.average(_SHAPES, axis=0, weights=np.exp(log_likelihood - log_likelihood.max()))


def wearing(curves: list[WearCurve]) -> np.ndarray:
    """Which sensors follow the curves."""
    variance = np.mean([curve.variance for curve in curves], axis=0)
    noise = np.mean([np.diag(curve.noise) for curve in curves], axis=0)
    return noise < (1 - MIN_SIGNAL) * variance


def fit_wear(
    sensors: list[str],
    curves: list[WearCurve],
    cap: float,
    seed: int,
    modes: int | None,
    directions: int,
    samples: int,
) -> Wear:
    used = wearing(curves)
    names = [name for name, kept in zip(sensors, used, strict=True) if kept]
    shape = np.array([curve.shape for curve in curves])
    baseline = np.array([curve.baseline[used] for curve in curves])
    amplitude = np.array([curve.amplitude[used] for curve in curves])
    noise = np.mean([curve.noise for curve in curves], axis=0)[np.ix_(used, used)]
    origin = baseline.mean(axis=0)
    axes = _principal_axes(noise, np.vstack([amplitude, baseline - origin]))[:, :directions]
    start, rise = (baseline - origin) @ axes, amplitude @ axes
    mode = _fault_modes(start + rise, modes, seed)
    members = [mode == each for each in np.unique(mode)]
    priors = [_prior(shape[m], start[m], rise[m], m.mean(), samples, seed) for m in members]
    strength = ratio((amplitude**2).mean(axis=0), np.diag(noise)) ** 0.5
    importance = dict(zip(names, strength.tolist(), strict=True))
    return Wear(
        sensors=names, origin=origin, directions=axes, modes=priors, cap=cap, importance=importance
    )


def _principal_axes(noise: np.ndarray, differences: np.ndarray) -> np.ndarray:
    """Directions with independent unit noise, those in which wear and units differ most first."""
    variances, axes = np.linalg.eigh(noise)
    whiten = axes / np.sqrt(np.maximum(variances, 1e-6 * np.mean(differences**2)))
    _, _, principal = np.linalg.svd(differences @ whiten, full_matrices=False)
    return whiten @ principal.T


def _fault_modes(end: np.ndarray, modes: int | None, seed: int) -> np.ndarray:
    """Cluster the states in which units failed; BIC chooses how many clusters, unless told."""
    from sklearn.mixture import GaussianMixture

    counts = range(min(modes or MAX_MODES, len(end) // MIN_UNITS), 0, -1)
    mixtures = [GaussianMixture(count, n_init=3, random_state=seed).fit(end) for count in counts]
    if not modes:
        mixtures.sort(key=lambda mixture: mixture.bic(end))
    groupings = (mixture.predict(end) for mixture in mixtures)
    return next(mode for mode in groupings if np.unique_counts(mode).counts.min() >= MIN_UNITS)


def _prior(
    shape: np.ndarray, start: np.ndarray, rise: np.ndarray, share: float, samples: int, seed: int
) -> Mode:
    """Regress each direction's baseline and amplitude on log(T, a, b)."""
    drawn, log_weight = _sample_shapes(shape, samples, seed)
    design, at_samples = (np.insert(v - shape.mean(axis=0), 0, 1, axis=1) for v in (shape, drawn))
    (units, terms), solve = design.shape, np.linalg.pinv(design)
    unexplained = np.eye(units) - design @ solve
    # Units fail at a threshold, so their end states vary little in some direction: find it.
    end = unexplained @ (start + rise)
    _, rotation = np.linalg.eigh(end.T @ end)
    pairs = np.stack([start @ rotation, rise @ rotation], axis=2).swapaxes(0, 1)
    residuals = unexplained @ pairs
    # The covariance for a new unit, which is wider than that of the units fitted.
    covariance = residuals.mT @ residuals * (1 + terms / units) / (units - terms - 3)
    life, a, b = np.exp(drawn.T)
    return Mode(
        life=life,
        a=np.minimum(a, 100),
        b=b,
        log_weight=log_weight + np.log(share),
        rotation=rotation,
        mean=(at_samples @ solve @ pairs).mT,
        precision=np.linalg.inv(covariance + 1e-4 * np.eye(2)),
    )


def _sample_shapes(shape: np.ndarray, samples: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Quasi-random draws of log(T, a, b), and their log weights under the fitted Gaussian."""
    from scipy.special import ndtri
    from scipy.stats.qmc import Halton

    normal = ndtri(Halton(3, rng=seed).random(samples))
    normal[:, 0] *= WIDENING
    log_weight = -(normal[:, 0] ** 2) * (1 - WIDENING**-2) / 2
    root = np.linalg.cholesky(np.cov(shape.T) + 1e-6 * np.eye(3))
    return shape.mean(axis=0) + normal @ root.T, log_weight - np.logaddexp.reduce(log_weight)
