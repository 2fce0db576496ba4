"""A unit's state of wear, read as well as each operating regime allows.

A sensor that is telling in one regime may be noise in another. The state is the leading principal
components of the sensors' recent mean; each regime gets the weighted least-squares filter that
recovers it from a single row. No label is involved.
"""

from collections.abc import Mapping
from functools import reduce
from operator import add
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.history import last_readings, trailing_sum
from emberfit.features.moments import Moments
from emberfit.features.stored import Array, Stored

RECENT_ROWS = 20
MAX_STATES = 6
MIN_SIGNAL_TO_NOISE = 0.5
"""Every regime must be able to read every state this well from one row."""


def moments_by_regime(
    frame: Frame, wanted: np.ndarray | slice, sensors: list[str]
) -> dict[int, Moments]:
    """Of each row's readings beside the mean of those before it, whose noise is independent."""
    readings = last_readings(frame, sensors)
    past = (trailing_sum(readings, frame.position, RECENT_ROWS + 1) - readings) / RECENT_ROWS
    joined = np.hstack([readings, past])[wanted]
    regime = np.where(frame.position >= RECENT_ROWS, frame.regime, -1)[wanted]
    return {int(at): Moments.of(joined[regime == at]) for at in np.unique(regime) if at >= 0}


class States(Stored):
    step: Literal["states"] = "states"
    sensors: list[str]
    origins: Array
    """Regimes × sensors."""
    filters: Array
    """Regimes × sensors × states."""

    @classmethod
    def fit(cls, sensors: list[str], by_regime: Mapping[int, Moments]) -> Self | None:
        """From `moments_by_regime`. None if no state can be read in every regime."""
        size, regimes = len(sensors), [by_regime[at] for at in sorted(by_regime)]
        past = reduce(add, regimes).select(np.arange(size, 2 * size))
        variances, axes = np.linalg.eigh(past.scatter / past.count)
        real = variances > 1e-9 * variances[-1]
        axes = (axes[:, real] / np.sqrt(variances[real]))[:, ::-1]
        for count in range(min(MAX_STATES, axes.shape[1]), 0, -1):
            fits = [_regime_filter(moments, past.mean, axes[:, :count]) for moments in regimes]
            origins, filters, clarity = map(np.array, zip(*fits, strict=True))
            if clarity.min() >= MIN_SIGNAL_TO_NOISE:
                return cls(sensors=sensors, origins=origins, filters=filters)
        return None

    @property
    def names(self) -> list[str]:
        return [f"state {number + 1}" for number in range(self.filters.shape[2])]

    def apply(self, frame: Frame) -> Frame:
        readings = last_readings(frame, self.sensors) - self.origins[frame.regime]
        states = np.einsum("ij,ijk->ik", readings, self.filters[frame.regime])
        return frame.extended(self.names, [states])


def _regime_filter(
    moments: Moments, centre: np.ndarray, axes: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """The readings at state 0, the filter, and its signal-to-noise ratio at its worst."""
    size, covariance = len(axes), moments.scatter / moments.count
    cross = covariance[:size, size:] @ axes
    gain = cross @ np.linalg.pinv(axes.T @ covariance[size:, size:] @ axes)
    noise = covariance[:size, :size] - gain @ cross.T
    weighted = np.linalg.pinv(noise, rcond=1e-9, hermitian=True) @ gain
    information = gain.T @ weighted
    origin = moments.mean[:size] - gain @ axes.T @ (moments.mean[size:] - centre)
    return origin, weighted @ np.linalg.pinv(information), np.linalg.eigvalsh(information)[0]
