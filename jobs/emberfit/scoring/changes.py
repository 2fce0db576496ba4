"""Which of a model's columns of numbers have moved since training, and how."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from emberfit.kernels.change import Change, changes
from emberfit.kernels.sketch import Sketch
from emberfit.scoring.distributions import Distribution


def changed(
    training: Mapping[str, Distribution],
    now: Mapping[str, Distribution],
    enough: float,
    units: int = 0,
) -> dict[str, Change]:
    """By the test that a density job makes. Outside the tails, `enough` of the rows must move.

    A unit's rows are alike, so those of a fleet count as no more than its `units`.
    """
    names = [name for name in now if now[name].quantiles and training[name].quantiles]
    if not names:
        return {}
    (ours, our_slack), (theirs, their_slack) = (
        _sketch([side[name] for name in names], units) for side in (now, training)
    )
    found = changes(ours, theirs, enough=enough, slack=np.maximum(our_slack, their_slack))
    return {name: change for name, change in zip(names, found, strict=True) if change}


def _sketch(distributions: list[Distribution], units: int) -> tuple[Sketch, np.ndarray]:
    """Each quantile stands for several rows, so a share is known to within half of one's."""
    sketch = Sketch.of_values(*(np.array(each.quantiles) for each in distributions))
    rows = np.array([each.rows * (1 - each.missing) for each in distributions])
    squares = sketch.weight * sketch.layout.repeat(sketch.count / np.minimum(rows, units or np.inf))
    return replace(sketch, weight_squared=squares), 0.5 / sketch.count - 0.5 / rows
