"""The earlier runs that a run's curves are compared with."""

from emberfit.errors import SpecError
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.spec.kernels import KernelSpec
from emberfit.storage.files import as_path


def earlier_runs(run: Run) -> list[Run]:
    """Those of earlier intervals or, if it has none, those started before it. The nearest first."""
    trigger = run.manifest.trigger
    if trigger.one_off:  # one-off commands share a name, not a subject
        return []
    alike = [other for other in run.others() if _is_alike(other, run)]
    if not trigger.start:
        return [own for own in alike if own.manifest.created < run.manifest.created]
    ends = {other.manifest.trigger.end: other for other in reversed(alike)}  # the newest of each
    earlier = [end for end in ends if end and end <= trigger.start]
    return [ends[end] for end in sorted(earlier, reverse=True)]


def pinned_run(run: Run, spec: KernelSpec) -> Run | None:
    if not spec.compare.reference:
        return None
    folder = as_path(spec.compare.reference)
    if (folder / MANIFEST).is_file() and (folder / spec.kind / MANIFEST).is_file():
        pinned = Run.open(run.workspace, spec.compare.reference)
        if pinned.manifest.spec.get("period") != spec.period:
            raise SpecError(
                f"compare.reference: {folder} has another period. Give a run with this one."
            )
        return pinned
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
        and all(
            theirs.spec.get(key) == ours.spec.get(key) for key in ("x", "by", "weight", "period")
        )
    )
