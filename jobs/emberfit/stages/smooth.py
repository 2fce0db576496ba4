"""smooth: a kernel regression for each column and group, compared with the reference's."""

from functools import partial

from upath import UPath

from emberfit.kernels.compare import compare_fits
from emberfit.kernels.estimate import estimate_regression
from emberfit.results.curves import CurvesResult
from emberfit.runs.run import Run
from emberfit.spec.kernels import SmoothSpec
from emberfit.stages.curves import publish_curves


def run(run: Run, out: UPath) -> CurvesResult:
    spec = run.spec_as(SmoothSpec)
    compare = partial(compare_fits, spec)
    return publish_curves(run, lambda table: estimate_regression(table, spec), compare, out)
