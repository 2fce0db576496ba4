"""What the density and smooth stages share: estimating, comparing and saving their curves."""

from collections.abc import Callable
from typing import Any, TypeVar

from upath import UPath

from emberfit.errors import DataError, SpecError
from emberfit.kernels.compare import is_past
from emberfit.kernels.curve import Curve, CurvesResult, Points, label, load_curves, save_curves
from emberfit.kernels.estimate import Estimate
from emberfit.kernels.sketch import Sketch
from emberfit.kernels.table import InputTable
from emberfit.report.formats import number, percent
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.stages.opening import open_table
from emberfit.storage.files import as_json

S = TypeVar("S", bound=KernelSpec)
Estimator = Callable[[InputTable, S], Estimate]
CurveDistance = Callable[[S, Sketch, Sketch, float], tuple[float, Points]]
"""From today's sketch, the reference's and a bandwidth, to their distance and their curves."""

_LINES = 12


def publish_curves(
    run: Run, spec: S, estimator: Estimator[S], compare: CurveDistance[S], out: UPath
) -> CurvesResult:
    reference = _find_reference(run, spec)
    with open_table(run, spec) as table:
        estimate = estimator(table, spec)
    curves = estimate.curves
    skipped = [
        f"No curve for {label(each['column'], each['group'], spec.by)}: {each['reason']}."
        for each in estimate.skipped
    ]
    if not curves:
        raise DataError("\n".join([f"{spec.data.train}:", *_few(skipped or ["It has no rows."])]))
    compared = _compare_with(reference, spec, curves, compare) if reference else None
    save_curves(out, curves)
    return CurvesResult(
        rows={"read": estimate.rows},
        reference=compared,
        skipped=estimate.skipped,
        curves=[curve.describe() for curve in curves],
        headline=[*_few([_describe(curve, spec) for curve in curves]), *_few(skipped)],
        alert=_alert(spec, curves, compared),
    )


def _alert(spec: KernelSpec, curves: list[Curve], reference: dict[str, Any] | None) -> str | None:
    moved = [curve for curve in curves if is_past(curve.facts, spec.compare.threshold)]
    if not (moved and reference):
        return None
    first = moved[0]
    others = f", as have {len(moved) - 1:,} more curves" if moved[1:] else ""
    return (
        f"Since run {reference['run']}, {label(first.column, first.group, spec.by)} has moved by "
        f"{first.facts['distance']:.3g}, past compare.threshold{others}."
    )


def _find_reference(run: Run, spec: KernelSpec) -> Run | None:
    """The pinned run; else that of the nearest earlier interval; else the one started before."""
    if spec.compare.reference:
        return _pinned(run, spec, UPath(spec.compare.reference))
    trigger = run.manifest.trigger
    if trigger.one_off:  # one-off commands share a name, not a subject
        return None
    alike = [other for other in run.others() if _is_alike(other, run)]
    if not trigger.start:
        return next((own for own in alike if own.manifest.created < run.manifest.created), None)
    ends = {other.manifest.trigger.end: other for other in reversed(alike)}  # the newest of each
    earlier = [end for end in ends if end and end <= trigger.start]
    return ends[max(earlier)] if earlier else None


def _compare_with(
    reference: Run, spec: S, curves: list[Curve], compare: CurveDistance[S]
) -> dict[str, Any]:
    """Give each curve that the reference also has its `distance`, and describe the reference."""
    kind, trigger = reference.manifest.spec["kind"], reference.manifest.trigger
    described = reference.read(CurvesResult, kind).curves
    before = {_key(old): old for old in load_curves(reference.folder / kind, described)}
    for curve in curves:
        if old := before.pop(_key(curve), None):
            bandwidth = max(curve.bandwidth, old.bandwidth)  # the noisier side sets the detail
            distance, curve.compared = compare(spec, curve.sketch, old.sketch, bandwidth)
            curve.facts |= {"distance": distance, "compared_bandwidth": bandwidth}
    return {
        "run": reference.folder.name,
        "start": trigger.start,
        "end": trigger.end,
        "vanished": [{"column": old.column, "group": old.group} for old in before.values()],
    }


def _pinned(run: Run, spec: KernelSpec, folder: UPath) -> Run:
    if (folder / MANIFEST).is_file() and (folder / spec.kind / MANIFEST).is_file():
        return Run.open(run.workspace, folder)
    raise SpecError(
        f"compare.reference: {folder} is not the folder of a finished {spec.kind} run. "
        "Give the folder that holds that run's report.html."
    )


def _is_alike(other: Run, run: Run) -> bool:
    """A trial with overridden settings is no reference for a run without them."""
    theirs, ours = other.manifest, run.manifest
    overridden = set(theirs.trigger.overridden) - {"start", "end"}
    return (
        other.finished(run.spec.kind)
        and not theirs.trigger.one_off
        and overridden <= set(ours.trigger.overridden)
        and all(theirs.spec.get(key) == ours.spec.get(key) for key in ("x", "by", "weight"))
    )


def _key(curve: Curve) -> bytes:
    """As JSON, since that is how the reference's groups were stored."""
    return as_json([curve.column, curve.group])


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
