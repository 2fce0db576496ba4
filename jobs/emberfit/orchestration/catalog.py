"""The specs in a project's pipelines folder, and what is wrong with those that cannot be used."""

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
    def read(cls, folder: Path) -> Self:
        catalog, taken = cls(), dict[str, Path]()
        if not folder.is_dir():
            catalog.faults.append(f"{folder}: no such folder. It should hold the specs.")
        for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
            try:
                spec = load_spec(path)
            except SpecError as error:
                catalog.faults.append(str(error))
                continue
            except Exception as error:  # whatever one spec does, the others keep their DAGs
                catalog.faults.append(f"{path}: {error!r}")
                continue
            # A name is also a folder's, and some file systems ignore case.
            owner = taken.setdefault(spec.name.casefold(), path)
            if owner == path:
                catalog.specs[path] = spec
            else:
                catalog.faults.append(f"{path}: name: {owner.name} has the name {spec.name!r} too.")
        return catalog

    def of_kind(self, *kinds: str) -> dict[Path, Spec]:
        return {path: spec for path, spec in self.specs.items() if spec.kind in kinds}
