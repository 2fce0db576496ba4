"""The spec of a scoring job."""

from typing import Literal

from emberfit.spec.pipeline import Spec


class ScoringSpec(Spec):
    kind: Literal["scoring"] = "scoring"
