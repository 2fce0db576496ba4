"""For a monitor's stages: the version that it judges, with its training run and its log."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Self

from emberfit.dataset.columns import Profile, folded
from emberfit.dataset.plan import SUBSETS
from emberfit.errors import SpecError, UserError
from emberfit.ingest.cells.trained import Trained, TrainedColumn
from emberfit.monitoring.training import TrainingRows
from emberfit.registry.models import Version
from emberfit.results.regression import SplitResult
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.scoring.binding import load_model
from emberfit.scoring.keys import find_column
from emberfit.scoring.log import Logged
from emberfit.scoring.model import Model
from emberfit.spec.data import Life
from emberfit.spec.load import build_spec
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.regression import RegressionSpec
from emberfit.storage.files import as_path
from emberfit.workspace import Workspace

_NOT_FOR_TRUE_VALUES = {"decimal", "date_order", "join", "logs", "unit", "time", "life"}
_NO_FAILURES = {"all_failed": False, "failure": None, "failure_marks": None, "events": None}


def training_run(workspace: Workspace, folder: str) -> Run | None:
    """None if it is gone, or is of a format that lacks what a monitor reads."""
    if not (folder and (as_path(folder) / "evaluate" / MANIFEST).exists()):
        return None
    run = Run.open(workspace, folder)
    return run if run.manifest.format > 1 else None


def training_rows(run: Run) -> TrainingRows:
    split, profiles = run.read(SplitResult), run.ingest.profiles
    time = profiles[split.time] if split.time else None
    is_calendar = time and (time.type in ("date", "timestamp") or split.plan.by == "time")
    return TrainingRows(
        partitions=run.partitions("evaluate", "predictions"),
        columns=list(profiles),
        learned=list(SUBSETS[:-1] if split.test_file else SUBSETS),
        held_out=list(SUBSETS if split.is_cross_validated else SUBSETS[1:]),
        time=split.time,
        end=time.max if time and is_calendar and time.max is not None else inf,
    )


@dataclass
class Monitored:
    workspace: Workspace
    version: Version
    model: Model
    training: Run

    @classmethod
    def open(cls, workspace: Workspace, spec: MonitorSpec) -> Self:
        version, model = load_model(workspace, spec)
        if not (training := training_run(workspace, version.run_dir)):
            raise UserError(
                f"Version {version.number} of {spec.model} cannot be judged: its training run, "
                f"{version.run_dir}, is gone or is from an earlier emberfit. Train it again."
            )
        return cls(workspace, version, model, training)

    @cached_property
    def log(self) -> list[Logged]:
        """Of the versions that predict the same target, oldest first."""
        ours = self.version

        def belongs(own: Logged) -> bool:
            is_namesake = own.entry.version == ours.number and own.entry.run_dir != ours.run_dir
            return own.entry.target == ours.target and not is_namesake

        return list(filter(belongs, Logged.of_model(self.workspace, ours.name)))

    @property
    def spec(self) -> RegressionSpec:
        return self.training.spec_as(RegressionSpec)

    @property
    def split(self) -> SplitResult:
        return self.training.read(SplitResult)

    def complete(self, spec: MonitorSpec) -> MonitorSpec:
        """The spec with this version, the log's key, and training's settings where it has none."""
        reading, trained = self.model.signature.reading, self.spec.data
        data = {name: own for name, own in reading.items() if name not in _NOT_FOR_TRUE_VALUES}
        data |= {"target": trained.target, "weight": trained.weight}
        stated = spec.data.model_dump(mode="json", exclude_defaults=True)
        data |= stated | {"key": (key := self._key(spec))}
        if "jdbc" in stated:
            data["jdbc"] = (reading.get("jdbc") or {}) | stated["jdbc"]
        if trained.life:
            life = self._life(trained.life, stated.get("life", {}))
            data |= {"unit": trained.unit, "time": trained.time, "life": life}
        elif spec.data.life:
            raise SpecError(f"data.life: {spec.model} is no model of remaining life.")
        elif find_column(self.split.time, key):
            data.setdefault("time", self.split.time)
        values = {"version": self.version.number, "data": data}
        return build_spec(MonitorSpec, spec.model_dump(mode="json") | values, spec.name)

    def trained(self, spec: MonitorSpec) -> Trained:
        """How training read the columns that the true values bring."""
        ingest, target = self.training.ingest, self.split.target
        known = {name: name for name in (*spec.named_columns(), self.split.time) if name}
        known[str(spec.data.target)] = target.column
        labels = set(map(folded, spec.data.key_columns)) - {folded(self.split.time or "")}
        columns = {
            name: self._column(ingest.profiles[own], is_label=folded(name) in labels)
            for name, original in known.items()
            if (own := find_column(original, ingest.profiles))
        }
        if spec.data.life:  # its labels are derived
            columns.pop(str(spec.data.target))
        return replace(self.model.trained, columns=columns, side_plan=Trained({}).side_plan)

    def _column(self, profile: Profile, is_label: bool) -> TrainedColumn:
        ingest, name = self.training.ingest, profile.name
        return TrainedColumn(
            profile.type,
            is_code=is_label or profile.type == "text",
            percent=ingest.percentages.get(name),
            quantiles=profile.range or (),
            range=profile.range or (0, 0),
            clock=self.model.signature.clocks.get(name),
            unit=ingest.units.get(name),
        )

    def _key(self, spec: MonitorSpec) -> list[str]:
        if not self.log:
            raise UserError(
                f"{spec.model} has no logged predictions. Scoring logs them once data.key names "
                "the columns that identify a row: score with --set 'data.key=[COLUMN, ...]'."
            )
        key = spec.data.key or self.log[-1].entry.key
        if not self.logged_by(key):
            raise SpecError(
                f"data.key: the predictions of {spec.model} are logged by "
                f"{', '.join(self.log[-1].entry.key)}, and none by {', '.join(key)}."
            )
        profiles = self.training.ingest.profiles
        return [find_column(name, profiles) or name for name in key]

    def logged_by(self, key: list[str]) -> list[Logged]:
        names = set(map(folded, key))
        return [own for own in self.log if set(map(folded, own.entry.key)) == names]

    def _life(self, trained: Life, stated: dict[str, Any]) -> dict[str, Any]:
        if not (trained.horizons or trained.cap):
            raise SpecError(
                f"{self.version.name} has neither data.life.horizons nor a cap, so no row's "
                "outcome is settled by a known time. Train it with either."
            )
        life = trained.model_dump(mode="json") | {"all_failed": False}  # it spoke of training's
        if stated.keys() & {"all_failed", "failure", "events"}:
            life |= _NO_FAILURES
        return life | stated | {"horizons": trained.horizons, "cap": trained.cap}
