"""Normalising sensors within each operating regime, so that what is left is wear."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.moments import ColumnMoments, ratio
from emberfit.features.stored import Array, Stored

MAX_REGIMES = 16
_ROWS_PER_REGIME = 50
_WORTH_A_REGIME = 0.05
"""The fall in the sensors' unexplained variance that more regimes must bring."""


class Clusters(Stored):
    settings: list[str]
    origin: Array
    unit: Array
    centres: Array

    @classmethod
    def find(cls, names: list[str], settings: np.ndarray, sensors: np.ndarray, seed: int) -> Self:
        """The fewest k-means clusters of the settings that explain the sensors as well as any."""
        from sklearn.cluster import KMeans

        spread = ColumnMoments.of(settings)
        points = np.nan_to_num(ratio(settings - spread.mean, spread.deviation))
        most = min(MAX_REGIMES, len(np.unique(points, axis=0)), len(points) // _ROWS_PER_REGIME)
        counts = range(1, max(most, 1) + 1)
        fits = [KMeans(count, n_init=3, random_state=seed).fit(points) for count in counts]
        misfit = np.array([_log_unexplained(sensors, fit.labels_) for fit in fits])
        centres = fits[int(np.argmax(misfit <= misfit.min() + _WORTH_A_REGIME))].cluster_centers_
        return cls(settings=names, origin=spread.mean, unit=spread.deviation, centres=centres)

    def assign(self, settings: np.ndarray) -> np.ndarray:
        """The nearest centre, by the settings that the row has."""
        points = ratio(settings - self.origin, self.unit)
        return np.argmin([np.nansum((points - at) ** 2, axis=1) for at in self.centres], axis=0)


def _log_unexplained(sensors: np.ndarray, regime: np.ndarray) -> float:
    groups = np.unique(regime)
    within = sum(ColumnMoments.of(sensors[regime == group]).squares for group in groups)
    share = ratio(np.asarray(within), ColumnMoments.of(sensors).squares, otherwise=1.0)
    return float(np.log(np.maximum(share, 1e-6) / (1 - len(groups) / (len(regime) + 1))).mean())


class Regimes(Stored):
    step: Literal["regimes"] = "regimes"
    clusters: Clusters
    sensors: list[str]
    mean: Array
    """Regimes × sensors."""
    deviation: Array
    """Zero where a sensor is constant within a regime; it then reads 0."""

    @classmethod
    def fit(
        cls, clusters: Clusters, sensors: list[str], spreads: Mapping[int, ColumnMoments]
    ) -> Self:
        ordered = [spreads[regime] for regime in range(len(clusters.centres))]
        mean = np.array([spread.mean for spread in ordered])
        deviation = np.array([spread.deviation for spread in ordered])
        return cls(clusters=clusters, sensors=sensors, mean=mean, deviation=deviation)

    def apply(self, frame: Frame) -> Frame:
        settings = frame.columns(self.clusters.settings)
        regime = self.clusters.assign(settings)
        per_deviation = ratio(np.ones(1), self.deviation)
        normal = (frame.columns(self.sensors) - self.mean[regime]) * per_deviation[regime]
        normal[np.isnan(settings).all(axis=1)] = np.nan  # no regime, so no meaning
        values = frame.values.copy(order="K")
        values[:, [frame.names.index(name) for name in self.sensors]] = normal
        return replace(frame, values=values, regime=regime)
