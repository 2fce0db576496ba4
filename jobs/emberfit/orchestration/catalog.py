"""The specs in a project's pipelines folder, and what is wrong with those that cannot be used."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from emberfit.errors import SpecError
from emberfit.spec.load import load_spec
from emberfit.spec.pipeline import Spec


@dataclass
class Catalog:
    specs: dict[Path, Spec] = field(default_factory=dict)
    faults: list[str] = field(default_factory=list)

    @classmethod
    def read(cls, folder: Path, vet: Callable[[Spec], None]) -> Self:
        """`vet` raises for a spec that is valid, but of which Airflow could make no DAG."""
        catalog = cls()
        if not folder.is_dir():
            catalog.faults.append(f"{folder}: no such folder. It should hold the specs.")
        for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
            try:
                spec = load_spec(path)
                vet(spec)
                catalog.specs[path] = spec
            except SpecError as error:
                catalog.faults.append(str(error))
            except Exception as error:  # whatever one spec does, the others keep their DAGs
                catalog.faults.append(f"{path}: {error}")
        catalog._drop_repeated_names()
        return catalog

    def of_kind(self, *kinds: str) -> dict[Path, Spec]:
        return {path: spec for path, spec in self.specs.items() if spec.kind in kinds}

    def _drop_repeated_names(self) -> None:
        """A name stays with the file that bears it, so that a copy never takes its DAG over."""
        owners: dict[str, Path] = {}
        for path, spec in sorted(self.specs.items(), key=lambda item: item[0].stem != item[1].name):
            owner = owners.setdefault(spec.name.casefold(), path)  # some file systems ignore case
            if owner != path:
                del self.specs[path]
                self.faults.append(f"{path}: name: {owner.name} has the name {spec.name!r} too.")
