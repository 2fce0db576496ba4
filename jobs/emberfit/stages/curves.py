"""What the density and smooth stages share: estimating, comparing and saving their curves."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from upath import UPath

from emberfit.kernels.axis import Axis
from emberfit.kernels.compare import compare_densities, compare_fits, is_past
from emberfit.kernels.curve import (
    SURFACES,
    CurveSet,
    CurvesResult,
    Facts,
    abridged,
    label,
    load_points,
    load_sketch,
    skipped_lines,
)
from emberfit.kernels.estimate import Estimate
from emberfit.kernels.moments import Smoother
from emberfit.kernels.shapes import KERNELS
from emberfit.kernels.table import InputTable
from emberfit.report.wording import by_interest, curve_line, movement
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec, SmoothSpec
from emberfit.stages.opening import open_table
from emberfit.stages.references import earlier_runs, pinned_run
from emberfit.storage.files import as_json, write_whole

S = TypeVar("S", bound=KernelSpec)

FEATURED, HISTORY_RUNS, _LINES = 6, 30, 12


def publish_curves(
    run: Run, spec: S, estimator: Callable[[InputTable, S], Estimate], out: UPath
) -> CurvesResult:
    pinned, earlier = pinned_run(run, spec), earlier_runs(run)[: HISTORY_RUNS - 1]
    with open_table(run, spec) as table:
        estimate = estimator(table, spec)
    curves, reference = estimate.curves, pinned or next(iter(earlier), None)
    described, compared = (
        _compare(spec, curves, reference, table.threads) if reference else (None, {})
    )
    curves.save(out)
    if estimate.surfaces:
        write_whole(out / SURFACES, as_json(estimate.surfaces))
    order = by_interest(curves.facts, spec.compare.threshold)
    histories = _histories(spec, curves, order[:FEATURED], run, earlier)
    listed = order[:_LINES] if reference else range(min(len(curves), _LINES))
    lines = abridged([curve_line(spec, curves.facts[at]) for at in listed], len(curves))
    return CurvesResult(
        rows={"read": estimate.rows},
        reference=described,
        skipped=estimate.skipped,
        curves=curves.facts,
        featured=[
            {"curve": at, "history": history, "compared": compared.get(at)}
            for at, history in histories.items()
        ],
        has_surfaces=bool(estimate.surfaces),
        headline=[*lines, *skipped_lines(estimate.skipped, spec.by)],
        alert=_alert(spec, [curves.facts[at] for at in order], reference),
    )


def _compare(
    spec: KernelSpec, curves: CurveSet, reference: Run, threads: int
) -> tuple[dict[str, Any], dict[int, Any]]:
    """Tell each curve that the reference has too how it differs.

    Return a description of the reference, and both sides' points for the featured curves.
    """
    trigger, theirs = reference.manifest.trigger, reference.read(CurvesResult, spec.kind).curves
    positions = {_key(facts): at for at, facts in enumerate(theirs)}
    matches = np.array([positions.pop(_key(facts), -1) for facts in curves.facts])
    vanished = [{key: theirs[at][key] for key in ("column", "group")} for at in positions.values()]
    interval = {"start": trigger.start, "end": trigger.end}
    described = {"run": reference.folder.name, **interval, "vanished": vanished}
    if not len(shared := np.flatnonzero(matches >= 0)):
        return described, {}

    pairs = [(curves.facts[at], theirs[matches[at]]) for at in shared]
    bandwidths = [_common_bandwidth(*pair) for pair in pairs]
    axis = Axis(np.array([new["scale"] == "log" for new, _ in pairs]), spec.limits, spec.period)
    smoother = Smoother(KERNELS[spec.kernel], np.array(bandwidths), axis, threads)
    now = curves.sketch.take(shared)
    before = load_sketch(reference.folder / spec.kind, len(theirs)).take(matches[shared])
    if isinstance(spec, SmoothSpec):
        widening = np.array([max(new["widening"], old["widening"]) for new, old in pairs])
        found = compare_fits(smoother, now, before, spec.degree, widening)
    else:
        found = compare_densities(smoother, now, before)
    for (facts, _), bandwidth, distance, change in zip(
        pairs, bandwidths, found.distance.tolist(), found.changes, strict=True
    ):
        facts |= {"distance": distance, "compared_bandwidth": bandwidth}
        facts |= {"moved": change is not None, "change": change}

    featured = by_interest(curves.facts, spec.compare.threshold)[:FEATURED]
    ranges = found.layout.first, found.layout.offsets[1:]
    return described, {
        at: {name: values[start:stop] for name, values in found.points.items()}
        for at, start, stop in zip(shared.tolist(), *ranges, strict=True)
        if at in featured
    }


def _common_bandwidth(new: Facts, old: Facts) -> float:
    """The noisier side sets the detail. A bandwidth on another scale says nothing of that."""
    is_alike = new["scale"] == old.get("scale", "linear")
    return max(new["bandwidth"], old["bandwidth"] * is_alike)


def _histories(
    spec: KernelSpec, curves: CurveSet, featured: list[int], run: Run, earlier: list[Run]
) -> dict[int, list[dict[str, Any]]]:
    """What each of these curves was in each run that has it, ending with this one."""
    histories: dict[int, list[dict[str, Any]]] = {at: [] for at in featured}
    wanted, is_fit = {_key(curves.facts[at]): at for at in featured}, isinstance(spec, SmoothSpec)
    for each in [*reversed(earlier), run] if earlier else ():
        facts, layout, points = curves.facts, curves.layout, curves.points
        if each is not run:
            facts = each.read(CurvesResult, spec.kind).curves
            if is_fit:
                layout, points = load_points(each.folder / spec.kind, len(facts))
        when = {
            "run": each.folder.name,
            "time": each.manifest.trigger.start or each.manifest.created,
        }
        for at, own in enumerate(facts):
            if (key := _key(own)) in wanted:
                entry = when | {name: own.get(name) for name in ("rows", "moved", "quantiles")}
                if is_fit:
                    kept = slice(layout.first[at], layout.last[at] + 1, -(-layout.sizes[at] // 256))
                    entry |= {name: points[name][kept] for name in "xy"}
                histories[wanted[key]].append(entry)
    return histories


def _alert(spec: KernelSpec, ordered: list[Facts], reference: Run | None) -> str | None:
    past = [facts for facts in ordered if is_past(facts, spec.compare.threshold)]
    if not (past and reference):
        return None
    others = f" So {'have' if past[2:] else 'has'} {len(past) - 1:,} more." if past[1:] else ""
    name = label(past[0], spec.by)
    return f"Since run {reference.folder.name}, {name} {movement(spec, past[0])}.{others}"


def _key(facts: Facts) -> bytes:
    """As JSON, since that is how the reference's groups were stored."""
    return as_json([facts["column"], facts["group"]])
