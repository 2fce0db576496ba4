"""Principal components."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.moments import Moments
from emberfit.features.stored import Array, Stored


class Pca(Stored):
    step: Literal["pca"] = "pca"
    mean: Array
    axes: Array
    """Features × components."""

    @classmethod
    def fit(cls, moments: Moments, keep: float) -> Self:
        """`keep` is a number of components or, below 1, a share of the variance."""
        variances, axes = np.linalg.eigh(moments.scatter)
        variances, axes = variances[::-1], axes[:, ::-1]
        if keep < 1:
            keep = 1 + int(np.searchsorted(np.cumsum(variances), keep * variances.sum()))
        axes = axes[:, : min(int(keep), int((variances > 1e-12 * variances[0]).sum()))]
        # An eigenvector's sign is arbitrary: make its largest loading positive.
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(axes.shape[1])])
        return cls(mean=moments.mean, axes=axes * signs)

    def apply(self, frame: Frame) -> Frame:
        names = [f"component {number + 1}" for number in range(self.axes.shape[1])]
        return replace(frame, names=names, values=(frame.values - self.mean) @ self.axes)
