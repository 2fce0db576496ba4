"""smooth: a kernel regression for each column and group, compared with the reference's."""

from upath import UPath

from emberfit.kernels.curve import CurvesResult
from emberfit.kernels.estimate import estimate_regression
from emberfit.runs.run import Run
from emberfit.spec.kernels import SmoothSpec
from emberfit.stages.curves import publish_curves


def run(run: Run, out: UPath) -> CurvesResult:
    return publish_curves(run, run.spec_as(SmoothSpec), estimate_regression, out)
