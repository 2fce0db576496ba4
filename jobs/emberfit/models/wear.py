"""A Bayesian model of wear, and its posterior mean of the remaining life.

At age t of a life of length T, each sensor reads

    baseline + amplitude · (exp(a·(t/T)^b) − 1) / (exp(a) − 1) + noise.

The sensors are reduced to a few directions with independent unit noise. In each fault mode,
log(T, a, b) is Gaussian, and given those so are the baseline and amplitude of each direction.
These two integrate out in closed form, which leaves a weighted sum over samples of (T, a, b).
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.history import last_readings
from emberfit.features.stored import Array, Stored
from emberfit.models.regressor import Regressor

BLOCK_ROWS = 64
"""Keeps the rows × samples arrays in the processor's cache."""
_OUTLIVED = 1e4
"""The log-likelihood lost by a life that the unit has outlived by 100%. It is finite so that,
for a unit older than every sample, the longest one wins."""


def wear_curve(used: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Rises from 0 to 1 as the share of life used does."""
    return np.expm1(a * np.minimum(used, 1) ** b) / np.expm1(a)


class Mode(Stored):
    """The prior of one fault mode."""

    life: Array
    a: Array
    b: Array
    log_weight: Array
    """For each sample of (T, a, b)."""
    rotation: Array
    """To directions in which this mode's units vary independently."""
    mean: Array
    """Directions × (baseline, amplitude) × samples."""
    precision: Array
    """Directions × 2 × 2."""

    def log_posterior(self, age: np.ndarray, readings: np.ndarray) -> Iterator[np.ndarray]:
        """Rows × samples, up to a constant for each row, a block of rows at a time."""
        readings = readings @ self.rotation
        pull = self.precision @ self.mean
        log_determinant = np.linalg.slogdet(self.precision)[1].sum()
        normaliser = log_determinant - (pull * self.mean).sum(axis=(0, 1))
        count, total = np.arange(1, len(age) + 1)[:, None], readings.cumsum(axis=0)
        sums = np.zeros((2 + readings.shape[1], 1, len(self.life)))
        for start in range(0, len(age), BLOCK_ROWS):
            rows = slice(start, start + BLOCK_ROWS)
            used = age[rows, None] / self.life
            curve = wear_curve(used, self.a, self.b)
            terms = np.array([curve, curve**2, *(curve * x[:, None] for x in readings[rows].T)])
            terms[:, :1] += sums[:, -1:]
            sums = terms.cumsum(axis=1, out=terms)
            evidence, (sum_g, sum_gg, *sums_gx) = normaliser, sums
            for k, sum_gx in enumerate(sums_gx):
                seen = count[rows], total[rows, k, None], sum_g, sum_gg, sum_gx
                evidence = evidence + _evidence(self.precision[k], pull[k], seen)
            yield self.log_weight + evidence / 2 - _OUTLIVED * np.maximum(used - 1, 0)


def _evidence(precision: np.ndarray, pull: np.ndarray, seen: tuple[np.ndarray, ...]) -> np.ndarray:
    """hᵀQ⁻¹h − log|Q| for the 2 × 2 posterior precision Q, by eliminating the baseline."""
    count, sum_x, sum_g, sum_gg, sum_gx = seen
    first, cross = precision[0, 0] + count, precision[0, 1] + sum_g
    slope = cross / first
    second = precision[1, 1] + sum_gg - slope * cross
    baseline = pull[0] + sum_x
    amplitude = pull[1] + sum_gx - slope * baseline
    return baseline**2 / first + amplitude**2 / second - np.log(first * second)


class Wear(Regressor):
    kind: Literal["wear"] = "wear"
    sensors: list[str]
    origin: Array
    directions: Array
    """Sensors × directions."""
    modes: list[Mode]
    cap: float

    def predict(self, frame: Frame) -> np.ndarray:
        readings = (last_readings(frame, self.sensors) - self.origin) @ self.directions
        blocks = (self._life_left(frame.age[rows], readings[rows]) for rows in frame.lives())
        return np.concatenate([block for life in blocks for block in life])

    def _life_left(self, age: np.ndarray, readings: np.ndarray) -> Iterator[np.ndarray]:
        lives = np.concatenate([mode.life for mode in self.modes])
        by_mode = zip(*(mode.log_posterior(age, readings) for mode in self.modes), strict=True)
        for start, blocks in zip(range(0, len(age), BLOCK_ROWS), by_mode, strict=True):
            log_weight = np.hstack(blocks)
            # The floor avoids subnormal numbers, which are slow.
            weight = np.exp(np.maximum(log_weight - log_weight.max(axis=1, keepdims=True), -50))
            left = np.clip(lives - age[start : start + BLOCK_ROWS, None], 0, self.cap)
            yield np.einsum("ij,ij->i", weight, left) / weight.sum(axis=1)
