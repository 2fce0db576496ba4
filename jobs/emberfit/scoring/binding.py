"""Tying a scoring spec to one version of its model, before anything is read."""

from typing import Any

from emberfit.errors import UserError
from emberfit.runs.registry import ModelRegistry, Version
from emberfit.scoring.model import Model
from emberfit.spec.data import is_simulated
from emberfit.spec.load import parse_spec
from emberfit.spec.pipeline import Spec
from emberfit.spec.scoring import ScoringSpec
from emberfit.workspace import Workspace


def load_model(workspace: Workspace, spec: ScoringSpec) -> tuple[Version, Model]:
    registry = ModelRegistry(workspace, spec.registry.uri)
    if spec.version:
        version = registry.version(spec.model, spec.version)
    else:
        version = registry.require_champion(spec.model)
    with registry.model_folder(version) as folder:
        return version, Model.from_mlflow(folder)


def bind(workspace: Workspace, spec: ScoringSpec) -> Spec:
    """The spec with its model's version and columns, and with the reading settings of training."""
    version, model = load_model(workspace, spec)
    if version.simulated and not (spec.version or is_simulated(spec.data.train)):
        raise UserError(
            f"The champion of {spec.model} was trained on simulated data, so it says nothing "
            f"about {spec.data.train}. Train it on real data or, to try it all the same, ask for "
            f"it with --version {version.number} (`version` in a spec)."
        )
    values = spec.model_dump(mode="json")
    values |= {"version": version.number, "inputs": list(model.card.types)}
    return parse_spec(values | {"data": _data(spec, model)}, spec.name)


def _data(spec: ScoringSpec, model: Model) -> dict[str, Any]:
    card = model.card
    stated = spec.data.model_dump(mode="json", exclude_defaults=True)
    data = card.reading | stated | {"types": card.readable_types | spec.data.types}
    for key in ("missing", "not_missing"):
        if isinstance(codes := data.get(key), dict):  # those of unused columns may be gone
            needed = {name.casefold() for name in card.types}
            data[key] = {name: own for name, own in codes.items() if name.casefold() in needed}
    # Ingest reads data.test whole, so the rows before a window are at hand there.
    before_window = spec.data.train if spec.data.window else None
    return data | {"test": (spec.history or before_window) if model.needs_history else None}
