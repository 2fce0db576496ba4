"""Whether a distribution has moved: by more than sampling noise, and by enough to matter.

The two sides' shares up to a value are compared at both sides' quantiles, from the 0.1st
percentile to the 99.9th. The likelihood-ratio test of two shares is as keen in a tail as in the
middle (Berk and Jones, 1979), and Bonferroni's bound allows for every value and every curve.
"""

from statistics import NormalDist
from typing import Any

import numpy as np

from emberfit.kernels.axis import Axis
from emberfit.kernels.sketch import Sketch

FALSE_ALARMS = 0.01
"""At most this share of runs finds any change where there is none."""
ENOUGH = 0.05
"""The share of rows that must cross a value for it to matter. In a tail, less will do:"""
_TAIL_RATIO, _THINNEST_TAIL, _FAR = 2, 0.002, 0.25
"""Its share doubles or halves, is not next to none, and its quantile moves so many deviations."""

_LEVELS = np.array([50, 60, 40, 70, 30, 80, 20, 90, 10, 95, 5, 99, 1, 97.5, 2.5, 99.9, 0.1]) / 100
"""The earlier, the better it sums up a change."""

Change = dict[str, float]
"""What went `from` one value `to` another: a `quantile`, the share `up_to` x, or a fit `at` x."""


def changes(
    now: Sketch, before: Sketch, axis: Axis | None = None, enough: float = ENOUGH, slack: Any = 0
) -> list[Change | None]:
    """For each pair of curves, what changed, if anything did.

    `slack` is how far a sketch's shares may be from those of the rows that it stands for.
    """
    levels = _LEVELS[:, None]
    old, new = before.quantile(levels), now.quantile(levels)
    is_far = np.abs(new - old) > _FAR * before.core[2]
    if axis and axis.is_log.any():
        is_far |= np.abs(axis.forward(new) - axis.forward(old)) > _FAR * before.along(axis).core[2]

    cuts = np.array([old, new])
    (a_low, a_high, n), (b_low, b_high, m) = (_shares(side, cuts, slack) for side in (before, now))
    a = np.clip(b_low, a_low, a_high)  # as near to each other as the doubt allows
    b = np.clip(a, b_low, b_high)
    pooled = (n * a + m * b) / (n + m)
    evidence = 2 * (n * _divergence(a, pooled) + m * _divergence(b, pooled))
    tails = np.where(pooled < 0.5, [a, b], [1 - a, 1 - b])
    in_tail = tails.max(axis=0) >= np.maximum(_TAIL_RATIO * tails.min(axis=0), _THINNEST_TAIL)
    matters = (np.abs(a - b) >= enough) | (in_tail & is_far)
    evidence *= matters & (evidence > NormalDist().inv_cdf(FALSE_ALARMS / 2 / cuts.size) ** 2)

    found: list[Change | None] = [None] * len(now)
    telling = evidence.any(axis=0) & is_far
    telling &= np.abs(new - old) > 1.5 * before.step  # a rounded quantile jumps at a touch
    for at in np.flatnonzero(evidence.any(axis=(0, 1))):
        if telling[level := telling[:, at].argmax(), at]:
            found[at] = {
                "quantile": _LEVELS[level].round(3),
                "from": old[level, at],
                "to": new[level, at],
            }
        else:
            cut = cuts[..., at].flat[evidence[..., at].argmax()]
            was, has = (
                side.share_below(np.nextafter([cut], np.inf), [at])[0] for side in (before, now)
            )
            found[at] = {"up_to": cut, "from": was, "to": has}
    return [change and {name: float(v) for name, v in change.items()} for change in found]


def _shares(sketch: Sketch, cuts: np.ndarray, slack: Any) -> tuple[np.ndarray, ...]:
    """The least and the most that the share up to each cut can be, and the rows it is worth."""
    layout, curve = sketch.layout, np.tile(np.arange(len(sketch)), cuts.size // len(sketch))
    stops = (
        layout.search(ends, cuts.ravel(), curve, "right") for ends in (sketch.high, sketch.low)
    )
    whole, begun = (at.reshape(cuts.shape) for at in stops)
    low, high = sketch.share_before(whole), sketch.share_before(begun)
    # Where the heavier weights lie on the thin side of a cut, its share is worth fewer rows.
    squares = np.append(0, np.cumsum(sketch.weight_squared / layout.repeat(sketch.total**2)))
    below, above = squares[whole] - squares[layout.first], squares[layout.last + 1] - squares[whole]
    with np.errstate(all="ignore"):
        rows = low * (1 - low) / ((1 - low) ** 2 * below + low**2 * above)
    rows = np.where(rows > 0, np.minimum(rows, sketch.size), sketch.size)
    doubt = 0.5 / rows + slack  # Yates's correction
    return np.maximum(low - doubt, 0), np.minimum(high + doubt, 1), rows


def _divergence(share: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's, between two coins."""
    ours, theirs = np.maximum([[share, 1 - share], [expected, 1 - expected]], 1e-300)
    return (ours * np.log(ours / theirs)).sum(axis=0)
