"""density: a kernel density for each column and group, compared with the reference's."""

from functools import partial

from upath import UPath

from emberfit.kernels.compare import compare_densities
from emberfit.kernels.estimate import estimate_density
from emberfit.results.curves import CurvesResult
from emberfit.runs.run import Run
from emberfit.spec.kernels import DensitySpec
from emberfit.stages.curves import publish_curves
from emberfit.stages.opening import open_table
from emberfit.stages.reference import find_reference


def run(run: Run, out: UPath) -> CurvesResult:
    spec = run.spec_as(DensitySpec)
    reference = find_reference(run, spec)
    with open_table(run, spec) as table:
        estimate = estimate_density(table, spec)
    return publish_curves(spec, estimate, reference, partial(compare_densities, spec), out)
