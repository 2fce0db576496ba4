"""The model registry: each run's record, its model's version, and each name's champion.

A pipeline's name is both an MLflow experiment and a registered model; the champion is an alias.
"""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Self
from urllib.parse import urlsplit
from urllib.request import url2pathname

from emberfit.errors import UserError, did_you_mean
from emberfit.registry import tracking
from emberfit.registry.gate import VersionTags, may_succeed
from emberfit.registry.lock import locked
from emberfit.registry.sidecar import in_sidecar
from emberfit.registry.tracking import unless
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

log = logging.getLogger(__name__)

CHAMPION = "champion"
MAX_UNDO = 100

_FORMER = "emberfit.former_champions"
_REASON = "emberfit.champion_reason"
_DECISION = "emberfit.decision"
_MAX_PARAMETER = 6000
"""MLflow's limit on a value's length."""


class ChampionChangedError(UserError):
    """Someone else was first, so a decision rests on a champion that is one no longer."""


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    created: datetime
    record: str
    """The id of the MLflow run."""
    run_dir: str
    target: str
    """Empty if the version was registered by hand."""
    simulated: bool

    @classmethod
    def of(cls, found: ModelVersion) -> Self:
        return cls(
            name=found.name,
            number=int(found.version),
            created=datetime.fromtimestamp(found.creation_timestamp / 1000, UTC),
            record=found.run_id or "",
            run_dir=found.tags.get("emberfit.run_dir", ""),
            target=found.tags.get("emberfit.target", ""),
            simulated=found.tags.get("emberfit.simulated") == "true",
        )

    @property
    def tags(self) -> VersionTags:
        return VersionTags(self.target, self.simulated)


@dataclass(frozen=True)
class Record:
    """What MLflow's run says of a version."""

    decision: str
    metrics: dict[str, float]
    params: dict[str, str]
    usable: bool = True
    """Whether it holds a model of emberfit's."""


class ModelRegistry:
    def __init__(self, workspace: Workspace, uri: str | None = None) -> None:
        self._workspace, self._uri = workspace, uri
        self._folder = tracking.folder_of(workspace)

    @cached_property
    def client(self) -> MlflowClient:
        return tracking.connect(self._workspace, self._uri)

    def names(self) -> list[str]:
        models = _all_pages(self.client.search_registered_models, "tags.emberfit = 'true'")
        return sorted(model.name for model in models)

    def has(self, name: str) -> bool:
        return self._find(name) is not None

    def versions(self, name: str) -> list[Version]:
        """Oldest first."""
        self._require(name)
        found = _all_pages(self.client.search_model_versions, f"name = {name!r}")
        return sorted(map(Version.of, found), key=lambda version: version.number)

    def version(self, name: str, number: int) -> Version:
        if version := self.find_version(name, number):
            return version
        self._require(name)
        raise UserError(f"{name} has no version {number}. See `emberfit runs {name}`.")

    @in_sidecar
    def find_version(self, name: str, number: int) -> Version | None:
        with unless("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return Version.of(self.client.get_model_version(name, str(number)))
        return None

    def read_record(self, version: Version) -> Record:
        if not version.target:
            return Record("It was registered by hand, not by emberfit.", {}, {}, usable=False)
        with unless("RESOURCE_DOES_NOT_EXIST"):
            run = self.client.get_run(version.record).data
            decision = run.tags.get(_DECISION, "The run was cut short.")
            return Record(decision, run.metrics, run.params)
        return Record("Its run, which held its files, was erased in MLflow.", {}, {}, usable=False)

    @in_sidecar
    def champion(self, name: str) -> Version | None:
        model = self._find(name)
        number = model.aliases.get(CHAMPION) if model else None
        return self.find_version(name, int(number)) if number else None

    def require_champion(self, name: str) -> Version:
        self._require(name)
        if champion := self.champion(name):
            return champion
        raise UserError(
            f"{name} has no champion. `emberfit runs {name}` says why, and "
            f"`emberfit promote {name} VERSION` names one."
        )

    @in_sidecar
    def record(
        self,
        name: str,
        title: str,
        key: str,
        params: Mapping[str, Any],
        metrics: Mapping[str, float],
    ) -> str:
        """Log a run, once for each key however often its task is retried, and return its id."""
        from mlflow.entities import Metric, Param

        experiment = self._experiment(name)
        earlier = self.client.search_runs([experiment], f"tags.`emberfit.key` = '{key}'")
        tags = {"emberfit.key": key}
        run = earlier[0] if earlier else self.client.create_run(experiment, None, tags, title)
        now = int(time.time() * 1000)
        self.client.log_batch(
            run.info.run_id,
            metrics=[Metric(metric, value, now, 0) for metric, value in metrics.items()],
            params=[Param(param, str(value)[:_MAX_PARAMETER]) for param, value in params.items()],
        )
        return run.info.run_id

    @in_sidecar
    def version_of(self, name: str, record: str) -> Version | None:
        found = self.client.search_model_versions(f"name = {name!r} AND run_id = '{record}'")
        return next((version for version in map(Version.of, found) if version.target), None)

    @in_sidecar
    def add_version(
        self, name: str, record: str, run_dir: str, model: VersionTags, folder: str
    ) -> Version:
        """Register the MLflow model that lies in a local folder."""
        self.client.log_artifacts(record, folder, "model")
        with unless("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(name, {"emberfit": "true"})
        if "emberfit" not in self._require(name).tags:  # it was made by hand
            self.client.set_registered_model_tag(name, "emberfit", "true")
        tags = {
            "emberfit.run_dir": run_dir,
            "emberfit.target": model.target,
            "emberfit.simulated": json.dumps(model.simulated),
        }
        source = f"{self.client.get_run(record).info.artifact_uri}/model"
        return Version.of(self.client.create_model_version(name, source, record, tags))

    @in_sidecar
    def attach(self, record: str, name: str, text: str) -> None:
        with unless("RESOURCE_DOES_NOT_EXIST"):
            self.client.log_text(record, text, name)

    @in_sidecar
    def close(self, record: str, decision: str) -> None:
        self.client.set_tag(record, _DECISION, decision)
        self.client.set_terminated(record)

    @contextmanager
    def model_folder(self, version: Version, only: str = "") -> Iterator[Path]:
        """A local copy of the version's MLflow model, perhaps with only one of its folders."""
        self._require_usable(version)
        with TemporaryDirectory() as scratch:
            self.client.download_artifacts(version.record, f"model/{only}".rstrip("/"), scratch)
            yield Path(scratch, "model")

    @contextmanager
    def open(self, name: str, number: int | None) -> Iterator[tuple[Version, Path]]:
        """A version, by default the champion, and a folder with its model's data."""
        if found := tracking.look_up(self._workspace, self._uri, name, number or CHAMPION):
            version, folder = Version.of(found), Path(url2pathname(urlsplit(found.source).path))
            if version.target and folder.is_dir():
                yield version, folder
                return
        version = self.version(name, number) if number else self.require_champion(name)
        with self.model_folder(version, only="data") as folder:
            yield version, folder

    @in_sidecar
    def promote(self, version: Version, reason: str, former: Version | None) -> None:
        """Make the version the champion, provided that `former` still is."""
        self._require_usable(version)
        for broken in may_succeed(version.tags, former.tags) if former else ():
            raise UserError(f"Version {version.number} cannot be promoted. {broken.detail}")
        with self._replacing(version.name, former):
            if version != former:
                self._set_formers(
                    version.name, [*self._formers(version.name), former.number if former else None]
                )
                self._crown(version.name, version, reason)

    def undo(self, name: str, reason: str, present: Version | None) -> Version | None:
        """Take back the promotion of `present`, and return the champion that this leaves."""
        self._require(name)
        with self._replacing(name, present):
            former, earlier = self._before(name, present)
            self._crown(name, former, reason)
            self._set_formers(name, earlier)
            return former

    def former_champion(self, name: str) -> Version | None:
        """The champion that `undo` would leave. Raises as that would."""
        return self._before(name, self.champion(name))[0]

    def reason_for(self, champion: Version) -> str:
        number, reason = json.loads(self._require(champion.name).tags.get(_REASON, '[0, ""]'))
        unknown = "No reason is on record: it was chosen in MLflow, or by an earlier emberfit."
        return reason if number == champion.number else unknown

    @contextmanager
    def _replacing(self, name: str, expected: Version | None) -> Iterator[None]:
        with locked(self.client, name):
            if (present := self.champion(name)) != expected:
                now = f"version {present.number}" if present else "none"
                raise ChampionChangedError(
                    f"The champion of {name} has changed meanwhile, to {now}. Nothing was done."
                )
            yield

    def _crown(self, name: str, version: Version | None, reason: str) -> None:
        if not version:
            self.client.delete_registered_model_alias(name, CHAMPION)
            return
        self.client.set_registered_model_alias(name, CHAMPION, str(version.number))
        dated = f"Since {datetime.now(UTC):%Y-%m-%d %H:%M} UTC. {reason}"[:_MAX_PARAMETER]
        self.client.set_registered_model_tag(name, _REASON, json.dumps([version.number, dated]))

    def _before(
        self, name: str, present: Version | None
    ) -> tuple[Version | None, list[int | None]]:
        """The latest former champion that can serve again, and the numbers of those before it."""
        formers, lost = self._formers(name), []
        while formers and (number := formers.pop()):
            former = self.find_version(name, number)
            if not (former and self.read_record(former).usable):
                lost.append(str(number))
            elif former != present:  # as it is after a promotion that was cut short
                return former, formers
        if lost:
            raise UserError(
                f"{name} has no former champion to go back to: version {', '.join(lost)} "
                "was deleted in MLflow, or is not emberfit's."
            )
        if not (present and None in self._formers(name)):
            raise UserError(f"{name} has no promotion to undo.")
        return None, formers

    def _require_usable(self, version: Version) -> None:
        if not (record := self.read_record(version)).usable:
            raise UserError(
                f"Version {version.number} of {version.name} cannot be used. {record.decision} "
                f"Choose another from `emberfit runs {version.name}`."
            )

    def _formers(self, name: str) -> list[int | None]:
        return json.loads(self._require(name).tags.get(_FORMER, "[]"))

    def _set_formers(self, name: str, numbers: list[int | None]) -> None:
        self.client.set_registered_model_tag(name, _FORMER, json.dumps(numbers[-MAX_UNDO:]))

    def _find(self, name: str) -> RegisteredModel | None:
        with unless("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
            return self.client.get_registered_model(name)
        return None

    def _require(self, name: str) -> RegisteredModel:
        if model := self._find(name):
            return model
        names = self.names()
        hint = did_you_mean(name, names) if names else "It is empty: train one, or check --home."
        raise UserError(f"The registry has no model named {name!r}. {hint}")

    def _experiment(self, name: str) -> str:
        # A server decides where files go. With a bare database MLflow would use ./mlruns.
        served = self.client.tracking_uri.startswith(("http", "databricks"))
        files = None if served else (self._folder / "artifacts" / name).as_uri()
        if not self.client.get_experiment_by_name(name):
            with unless("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, files)
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        if experiment.lifecycle_stage == "deleted":  # it keeps its name, and the versions' files
            log.warning("Restoring the experiment %s, which was deleted in MLflow.", name)
            with unless("RESOURCE_DOES_NOT_EXIST"):  # another run was first
                self.client.restore_experiment(experiment.experiment_id)
        return experiment.experiment_id


def _all_pages(search: Any, condition: str) -> Iterator[Any]:
    page = search(condition)
    yield from page
    while page.token:
        page = search(condition, page_token=page.token)
        yield from page
