"""Pairwise products, squares included."""

from itertools import combinations_with_replacement
from typing import Literal

from emberfit.features.frame import Frame
from emberfit.features.stored import Stored


class Products(Stored):
    step: Literal["products"] = "products"

    def apply(self, frame: Frame) -> Frame:
        names = [f"{a} × {b}" for a, b in combinations_with_replacement(frame.names, 2)]
        values = frame.values
        blocks = [values[:, at:] * values[:, [at]] for at in range(values.shape[1])]
        return frame.extended(names, blocks)
