"""density: a kernel density for each column and group, compared with the reference's."""

from functools import partial

from upath import UPath

from emberfit.kernels.compare import compare_densities
from emberfit.kernels.estimate import estimate_density
from emberfit.results.curves import CurvesResult
from emberfit.runs.run import Run
from emberfit.spec.kernels import DensitySpec
from emberfit.stages.curves import publish_curves


def run(run: Run, out: UPath) -> CurvesResult:
    spec = run.spec_as(DensitySpec)
    compare = partial(compare_densities, spec)
    return publish_curves(run, lambda table: estimate_density(table, spec), compare, out)
