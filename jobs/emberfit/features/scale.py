"""Dropping constant columns, imputing and scaling, from one summary of the training rows."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.moments import ColumnMoments
from emberfit.features.stored import Array, Stored


class Scale(Stored):
    step: Literal["scale"] = "scale"
    names: list[str]
    fill: Array
    origin: Array
    unit: Array
    flagged: list[str]
    """Features that were missing in training. That a value is missing becomes a feature too."""

    @classmethod
    def fit(cls, names: list[str], spread: ColumnMoments, method: str) -> Self:
        origin, unit = {
            "standard": (spread.mean, spread.deviation),
            "minmax": (spread.low, spread.high - spread.low),
            "none": (np.zeros(len(names)), np.ones(len(names))),
        }[method]
        varies = spread.high - spread.low > 1e-14 * np.abs(spread.mean)  # by more than rounding
        gaps = (spread.count > 0) & (spread.count < spread.rows)
        return cls(
            names=[name for name, kept in zip(names, varies, strict=True) if kept],
            fill=spread.mean[varies],
            origin=origin[varies],
            unit=unit[varies],
            flagged=[name for name, gap in zip(names, gaps, strict=True) if gap],
        )

    @property
    def outputs(self) -> list[str]:
        return [*self.names, *(f"{name}: missing" for name in self.flagged)]

    def apply(self, frame: Frame) -> Frame:
        values = frame.columns(self.names)
        absent = np.isnan(values)
        blanks = {self.names[at]: absent[:, at] for at in np.flatnonzero(absent.any(axis=0))}
        if blanks:
            np.copyto(values, self.fill, where=absent)
        values -= self.origin
        values /= self.unit
        if self.flagged:
            values = np.hstack([values, np.isnan(frame.columns(self.flagged))])
        return replace(frame, names=self.outputs, values=values, blanks=blanks)
