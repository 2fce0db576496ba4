"""Finding the run to compare with, and comparing each curve with its namesake there."""

from collections.abc import Callable
from typing import Any

from upath import UPath

from emberfit.errors import SpecError
from emberfit.kernels.curve import Curve, Points, load_curves
from emberfit.kernels.sketch import Sketch
from emberfit.results.curves import CurvesResult
from emberfit.runs.history import other_runs
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.storage.files import as_json

CurveDistance = Callable[[Sketch, Sketch, float], tuple[float, Points]]
"""From today's sketch, the reference's and a bandwidth, to their distance and their curves."""


def find_reference(run: Run, spec: KernelSpec) -> Run | None:
    """The pinned run; else that of the nearest earlier interval; else the one started before."""
    if spec.compare.reference:
        return _pinned(run, spec, UPath(spec.compare.reference))
    trigger = run.manifest.trigger
    if trigger.one_off:  # one-off commands share a name, not a subject
        return None
    alike = [other for other in other_runs(run) if _is_alike(other, run)]
    if not trigger.start:
        return next((own for own in alike if own.manifest.created < run.manifest.created), None)
    ends = {other.manifest.trigger.end: other for other in reversed(alike)}  # the newest of each
    earlier = [end for end in ends if end and end <= trigger.start]
    return ends[max(earlier)] if earlier else None


def compare_with(reference: Run, curves: list[Curve], compare: CurveDistance) -> dict[str, Any]:
    """Give each curve that the reference also has its `distance`, and describe the reference."""
    kind, trigger = reference.manifest.spec["kind"], reference.manifest.trigger
    described = reference.read(CurvesResult, kind).curves
    before = {_key(old): old for old in load_curves(reference.folder / kind, described)}
    for curve in curves:
        if old := before.pop(_key(curve), None):
            bandwidth = max(curve.bandwidth, old.bandwidth)  # the noisier side sets the detail
            distance, curve.compared = compare(curve.sketch, old.sketch, bandwidth)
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
