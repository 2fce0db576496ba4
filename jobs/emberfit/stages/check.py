"""check: fail, once the report is out, if a curve has moved past the spec's threshold."""

from upath import UPath

from emberfit.errors import DataError
from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import CurvesResult, label
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.storage.result import StageResult


def run(run: Run, out: UPath) -> StageResult:
    spec = run.spec_as(KernelSpec)
    if spec.compare.threshold is None:
        return StageResult()
    result = run.read(CurvesResult, spec.kind)
    moved = [curve for curve in result.curves if is_past(curve, spec.compare.threshold)]
    if not (moved and result.reference):
        return StageResult()
    first = moved[0]
    by = "out of its range" if first["distance"] is None else f"by {first['distance']:.3g}"
    others = f", as have {len(moved) - 1:,} more curves" if moved[1:] else ""
    name = label(first["column"], first["group"], spec.by)
    raise DataError(
        f"Since run {result.reference['run']}, {name} has moved {by}, past compare.threshold "
        f"({spec.compare.threshold:g}){others}. See {run.report}"
    )
