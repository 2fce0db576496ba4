"""What the density and smooth stages share: estimating, comparing and saving their curves."""

from collections.abc import Callable

from upath import UPath

from emberfit.errors import DataError
from emberfit.kernels.curve import Curve, label, save_curves
from emberfit.kernels.estimate import Estimate
from emberfit.kernels.table import InputTable
from emberfit.report.formats import number, percent
from emberfit.results.curves import CurvesResult
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.stages.opening import open_table
from emberfit.stages.reference import CurveDistance, compare_with, find_reference

_LINES = 12


def publish_curves(
    run: Run, estimator: Callable[[InputTable], Estimate], compare: CurveDistance, out: UPath
) -> CurvesResult:
    spec = run.spec_as(KernelSpec)
    reference = find_reference(run, spec)
    with open_table(run, spec) as table:
        estimate = estimator(table)
    curves = estimate.curves
    skipped = [
        f"No curve for {label(each['column'], each['group'], spec.by)}: {each['reason']}."
        for each in estimate.skipped
    ]
    if not curves:
        raise DataError("\n".join([f"{spec.data.train}:", *_few(skipped or ["It has no rows."])]))
    compared = compare_with(reference, curves, compare) if reference else None
    save_curves(out, curves)
    return CurvesResult(
        rows={"read": estimate.rows},
        reference=compared,
        skipped=estimate.skipped,
        curves=[curve.describe() for curve in curves],
        headline=[*_few([_describe(curve, spec) for curve in curves]), *_few(skipped)],
    )


def _describe(curve: Curve, spec: KernelSpec) -> str:
    facts = curve.facts
    parts = [f"{facts['rows']:,} rows"]
    parts += [f"{count:,} {reason}" for reason, count in facts["left_out"].items() if count]
    parts.append(f"bandwidth {number(curve.bandwidth)}{' days' if facts['is_time'] else ''}")
    if facts["outside"]:
        parts.append(f"{percent(facts['outside'])} outside the grid")
    if "distance" in facts:
        parts.append(f"{facts['distance']:.3f} from the reference")
    return f"{label(curve.column, curve.group, spec.by)}: {', '.join(parts)}"


def _few(lines: list[str]) -> list[str]:
    rest = len(lines) - _LINES
    return [*lines[:_LINES], f"… and {rest:,} more"] if rest > 1 else lines
