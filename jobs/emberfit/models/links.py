"""Links: the scale on which effects add up. Amounts multiply, and so do odds."""

from typing import Literal, Self

import numpy as np

from emberfit.features.stored import Stored

LinkName = Literal["identity", "log", "logit"]
TINY = 1e-9


class Link:
    """The identity. Its methods work on a label that a `Response` has standardised."""

    name: LinkName = "identity"
    longest_step = np.inf
    """Of the raw score, past which a Newton step overshoots."""
    least_label = -np.inf

    def standardisation(self, mean: float, deviation: float) -> tuple[float, float]:
        """What to subtract from the label, and what to divide it by."""
        return mean, deviation or 1

    def raw(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def mean(self, raw: np.ndarray) -> np.ndarray:
        return raw

    def slope(self, mean: np.ndarray) -> np.ndarray:
        """Of the mean against the raw score."""
        return np.ones_like(mean)

    def evened(self, label: np.ndarray) -> np.ndarray:
        """The label with errors of about even size, for a learner that has only squared error."""
        return label

    def from_evened(self, values: np.ndarray) -> np.ndarray:
        """The raw score, up to a factor and a shift."""
        return values


class LogLink(Link):
    name, longest_step = "log", 4
    least_label = TINY  # a fold's labels may all be 0, and then their mean has no logarithm
    _OFFSET = 0.1  # of the mean, so that zeros have a logarithm

    def standardisation(self, mean: float, deviation: float) -> tuple[float, float]:
        return 0, mean or 1

    def raw(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(mean, TINY))

    def mean(self, raw: np.ndarray) -> np.ndarray:
        return np.exp(raw)

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean

    def evened(self, label: np.ndarray) -> np.ndarray:
        return np.log(label + self._OFFSET)

    def from_evened(self, values: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(np.exp(values) - self._OFFSET, self._OFFSET / 10))


class LogitLink(Link):
    name, longest_step = "logit", 4

    def standardisation(self, mean: float, deviation: float) -> tuple[float, float]:
        return 0, 1

    def raw(self, mean: np.ndarray) -> np.ndarray:
        return 2 * np.arctanh(2 * np.clip(mean, TINY, 1 - TINY) - 1)

    def mean(self, raw: np.ndarray) -> np.ndarray:
        return (1 + np.tanh(raw / 2)) / 2

    def slope(self, mean: np.ndarray) -> np.ndarray:
        return mean * (1 - mean)


LINKS = {link.name: link for link in (Link(), LogLink(), LogitLink())}


class Response(Stored):
    """From a model's raw score to the label. Learners see a label of about unit size, so their
    penalties mean the same in any unit, and LightGBM's single precision is enough."""

    link: LinkName = "identity"
    origin: float
    unit: float

    @classmethod
    def of(cls, link: Link, mean: float, deviation: float) -> Self:
        origin, unit = link.standardisation(mean, deviation)
        return cls(link=link.name, origin=origin, unit=unit)

    def standardised(self, label: np.ndarray) -> np.ndarray:
        return np.maximum((label - self.origin) / self.unit, LINKS[self.link].least_label)

    def mean(self, raw: np.ndarray) -> np.ndarray:
        return self.origin + self.unit * LINKS[self.link].mean(raw)
