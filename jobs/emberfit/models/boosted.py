"""A LightGBM model, kept in the library's own text format."""

from __future__ import annotations

from functools import lru_cache
from threading import current_thread, main_thread
from typing import TYPE_CHECKING, Literal

import numpy as np

from emberfit.features.frame import Frame
from emberfit.features.selector import StoredSelector
from emberfit.models.regressor import Regressor

if TYPE_CHECKING:
    from lightgbm import Booster


class Boosted(Regressor):
    kind: Literal["boosted"] = "boosted"
    selector: StoredSelector
    text: str
    rounds: int
    origin: float
    unit: float
    """The trees fit (label − origin) ÷ unit, since LightGBM holds labels in single precision."""

    def predict(self, frame: Frame) -> np.ndarray:
        values = self.selector.apply(frame.values)
        # A thread of a pool has one core. LightGBM would start a thread for every core in each.
        threads = 0 if current_thread() is main_thread() else 1
        booster = _booster(self.text, self.rounds)
        scaled = booster.predict(values, 0, self.rounds, num_threads=threads)
        return self.origin + self.unit * np.asarray(scaled)


@lru_cache(maxsize=8)
def _booster(text: str, rounds: int) -> Booster:
    """One for each number of rounds, which a booster holds as state while it predicts."""
    from lightgbm import Booster

    return Booster(model_str=text)
