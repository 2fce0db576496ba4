"""The model registry: each run's record, its model's version, and each name's champion.

A pipeline's name is both an MLflow experiment and a registered model; the champion is an alias.
"""

from __future__ import annotations

import json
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

from filelock import FileLock

from emberfit.errors import UserError, did_you_mean
from emberfit.registry import tracking
from emberfit.registry.gate import VersionTags, may_succeed
from emberfit.registry.sidecar import in_sidecar
from emberfit.workspace import Workspace

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion, RegisteredModel

CHAMPION = "champion"
MAX_UNDO = 100

_FORMER = "emberfit.former_champions"
_MAX_PARAMETER = 6000
"""MLflow's limit on a value's length."""


@dataclass(frozen=True)
class Version:
    name: str
    number: int
    created: datetime
    record: str
    """The id of the MLflow run."""
    run_dir: str
    target: str
    simulated: bool

    @classmethod
    def of(cls, found: ModelVersion) -> Self:
        if "emberfit.target" not in found.tags:
            raise UserError(f"{found.name} in this registry is not emberfit's. Use another name.")
        return cls(
            name=found.name,
            number=int(found.version),
            created=datetime.fromtimestamp(found.creation_timestamp / 1000, UTC),
            record=str(found.run_id),
            run_dir=found.tags["emberfit.run_dir"],
            target=found.tags["emberfit.target"],
            simulated=found.tags["emberfit.simulated"] == "true",
        )

    @property
    def tags(self) -> VersionTags:
        return VersionTags(self.target, self.simulated)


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

    def versions(self, name: str) -> list[Version]:
        """Oldest first."""
        self._require(name)
        found = _all_pages(self.client.search_model_versions, f"name = '{name}'")
        return sorted(map(Version.of, found), key=lambda version: version.number)

    @in_sidecar
    def version(self, name: str, number: int) -> Version:
        self._require(name)
        with _unless("RESOURCE_DOES_NOT_EXIST"):
            return Version.of(self.client.get_model_version(name, str(number)))
        raise UserError(f"{name} has no version {number}. See `emberfit runs {name}`.")

    @in_sidecar
    def champion(self, name: str) -> Version | None:
        model = self._find(name)
        number = model.aliases.get(CHAMPION) if model else None
        return self.version(name, int(number)) if number else None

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
    def version_of(self, record: str) -> Version | None:
        found = self.client.search_model_versions(f"run_id = '{record}'")
        return Version.of(found[0]) if found else None

    @in_sidecar
    def add_version(
        self, name: str, record: str, run_dir: str, model: VersionTags, folder: str
    ) -> Version:
        """Register the MLflow model that lies in a local folder."""
        self.client.log_artifacts(record, folder, "model")
        with _unless("RESOURCE_ALREADY_EXISTS"):
            self.client.create_registered_model(name, {"emberfit": "true"})
        tags = {
            "emberfit.run_dir": run_dir,
            "emberfit.target": model.target,
            "emberfit.simulated": json.dumps(model.simulated),
        }
        source = f"{self.client.get_run(record).info.artifact_uri}/model"
        return Version.of(self.client.create_model_version(name, source, record, tags))

    @in_sidecar
    def attach(self, record: str, name: str, text: str) -> None:
        self.client.log_text(record, text, name)

    @in_sidecar
    def close(self, record: str, decision: str) -> None:
        self.client.set_tag(record, "emberfit.decision", decision)
        self.client.set_terminated(record)

    @contextmanager
    def model_folder(self, version: Version, only: str = "") -> Iterator[Path]:
        """A local copy of the version's MLflow model, perhaps with only one of its folders."""
        with TemporaryDirectory() as scratch:
            self.client.download_artifacts(version.record, f"model/{only}".rstrip("/"), scratch)
            yield Path(scratch, "model")

    @contextmanager
    def open(self, name: str, number: int | None) -> Iterator[tuple[Version, Path]]:
        """A version, by default the champion, and a folder with its model's data."""
        if found := tracking.look_up(self._workspace, self._uri, name, number or CHAMPION):
            yield Version.of(found), Path(url2pathname(urlsplit(found.source).path))
            return
        version = self.version(name, number) if number else self.require_champion(name)
        with self.model_folder(version, only="data") as folder:
            yield version, folder

    def lock(self, name: str) -> FileLock:
        """Held from looking at a champion to replacing it, so that two runs take turns."""
        return FileLock(self._folder / f"champion-{name}.lock", is_singleton=True)

    def promote(self, version: Version) -> Version | None:
        """Make the version the champion, and return the one before."""
        with self.lock(version.name):
            former = self.champion(version.name)
            if former == version:
                return former
            for broken in may_succeed(version.tags, former.tags) if former else ():
                raise UserError(f"Version {version.number} cannot be promoted. {broken.detail}")
            self._crown(version, former)
            return former

    @in_sidecar
    def _crown(self, version: Version, former: Version | None) -> None:
        formers = [*self._formers(version.name), former.number if former else None]
        self._set_formers(version.name, formers)
        self.client.set_registered_model_alias(version.name, CHAMPION, str(version.number))

    def undo(self, name: str) -> Version | None:
        """Take back the latest promotion, and return the champion that this leaves."""
        self._require(name)
        with self.lock(name):
            present, formers = self.champion(name), self._formers(name)
            while present and formers and formers[-1] == present.number:  # a promotion cut short
                formers.pop()
            if not (present and formers):
                raise UserError(f"{name} has no promotion to undo.")
            if number := formers.pop():
                self.client.set_registered_model_alias(name, CHAMPION, str(number))
            else:
                self.client.delete_registered_model_alias(name, CHAMPION)
            self._set_formers(name, formers)
            return self.champion(name)

    def _formers(self, name: str) -> list[int | None]:
        return json.loads(self._require(name).tags.get(_FORMER, "[]"))

    def _set_formers(self, name: str, numbers: list[int | None]) -> None:
        self.client.set_registered_model_tag(name, _FORMER, json.dumps(numbers[-MAX_UNDO:]))

    def _find(self, name: str) -> RegisteredModel | None:
        with _unless("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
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
            with _unless("RESOURCE_ALREADY_EXISTS"):
                self.client.create_experiment(name, files)
        experiment = self.client.get_experiment_by_name(name)
        assert experiment
        return experiment.experiment_id


@contextmanager
def _unless(*error_codes: str) -> Iterator[None]:
    """Go on after the block if MLflow answers with one of these codes."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code not in error_codes:
            raise


def _all_pages(search: Any, condition: str) -> Iterator[Any]:
    page = search(condition)
    yield from page
    while page.token:
        page = search(condition, page_token=page.token)
        yield from page
