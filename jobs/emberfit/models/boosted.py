"""A LightGBM model, kept in the library's own text format."""

from __future__ import annotations

from functools import lru_cache
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import StoredSelector
from emberfit.models.additive import Additive
from emberfit.models.links import Response
from emberfit.models.regressor import Regressor

if TYPE_CHECKING:
    from lightgbm import Booster


class Boosted(Regressor, Response):
    kind: Literal["boosted"] = "boosted"
    selector: StoredSelector
    text: str
    rounds: int
    start: Additive | None = None
    """The model whose errors the trees correct."""

    def predict(self, frame: Frame) -> np.ndarray:
        values = self.selector.with_codes(frame)
        # A thread of a pool has one core. LightGBM would start a thread for every core in each.
        threads = 0 if current_thread() is main_thread() else 1
        booster = _booster(self.text, self.rounds)
        raw = np.asarray(booster.predict(values, 0, self.rounds, True, num_threads=threads))
        return self.mean(raw + self.start.raw(values) if self.start else raw)

    def shares(self) -> dict[str, float]:
        """The start explains most."""
        return self.start.shares() if self.start else super().shares()


@lru_cache(maxsize=8)
def _booster(text: str, rounds: int) -> Booster:
    """One for each number of rounds, which a booster holds as state while it predicts."""
    from lightgbm import Booster

    return Booster(model_str=text)
