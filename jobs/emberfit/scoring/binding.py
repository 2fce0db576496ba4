"""Tying a scoring spec to one version of its model, before anything is read."""

from emberfit.errors import UserError
from emberfit.registry.models import ModelRegistry, Version
from emberfit.scoring.model import FOLDER, Model
from emberfit.spec.data import is_simulated
from emberfit.spec.monitor import MonitorSpec
from emberfit.spec.scoring import ScoringSpec
from emberfit.workspace import Workspace


def load_model(workspace: Workspace, spec: ScoringSpec | MonitorSpec) -> tuple[Version, Model]:
    with ModelRegistry(workspace, spec.registry.uri).open(spec.model, spec.version) as found:
        version, folder = found
        return version, Model.load(folder / FOLDER)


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
