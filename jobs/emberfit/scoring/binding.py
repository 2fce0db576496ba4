"""Tying a scoring spec to one version of its model, before anything is read."""

from emberfit.errors import UserError
from emberfit.registry.models import ModelRegistry, Version
from emberfit.scoring.model import Model
from emberfit.spec.data import is_simulated
from emberfit.spec.scoring import ScoringSpec
from emberfit.workspace import Workspace

_latest: dict[str, Model] = {}


def load_model(workspace: Workspace, spec: ScoringSpec) -> tuple[Version, Model]:
    registry = ModelRegistry(workspace, spec.registry.uri)
    if spec.version:
        version = registry.version(spec.model, spec.version)
    else:
        version = registry.require_champion(spec.model)
    if version.record not in _latest:  # each stage of a run asks for it
        with registry.model_folder(version, only="data") as folder:
            _latest.clear()
            _latest[version.record] = Model.from_mlflow(folder)
    return version, _latest[version.record]


def bind(workspace: Workspace, spec: ScoringSpec) -> ScoringSpec:
    """The spec with its model's version and columns, and with the reading settings of training."""
    version, model = load_model(workspace, spec)
    if version.simulated and not (spec.version or is_simulated(spec.data.train)):
        raise UserError(
            f"The champion of {spec.model} was trained on simulated data, so it says nothing "
            f"about {spec.data.train}. Train it on real data or, to try it all the same, ask for "
            f"it with --version {version.number} (`version` in a spec)."
        )
    return model.complete(spec.model_copy(update={"version": version.number}))
