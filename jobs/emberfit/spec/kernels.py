"""The specs of kernel density and kernel regression jobs."""

from typing import Literal

from emberfit.spec.pipeline import Spec


class DensitySpec(Spec):
    kind: Literal["density"] = "density"


class SmoothSpec(Spec):
    kind: Literal["smooth"] = "smooth"
