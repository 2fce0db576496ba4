"""What a run was asked to do, and with what: enough to repeat it."""

from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any, Self

from pydantic import BaseModel, Field
from upath import UPath

from emberfit.errors import UserError
from emberfit.spec.pipeline import Trigger
from emberfit.storage.files import read_json

MANIFEST = "manifest.json"
FORMAT = 2

_LIBRARIES = ("emberfit", "pyspark", "great-expectations", "lightgbm", "numpy", "pyarrow")


class Manifest(BaseModel):
    format: int = FORMAT
    created: datetime = Field(default_factory=lambda: datetime.now(UTC))
    spec: dict[str, Any]
    trigger: Trigger
    inputs: dict[str, str | None]
    """A fingerprint for each input's location; None where a change cannot be seen."""
    versions: dict[str, str] = Field(default_factory=lambda: {n: version(n) for n in _LIBRARIES})

    @classmethod
    def read(cls, folder: UPath) -> Self:
        values = read_json(folder / MANIFEST)
        if values["format"] > FORMAT:
            raise UserError(f"{folder} was written by a newer emberfit. Upgrade to open it.")
        return cls.model_validate(values)

    def repeats(self, other: "Manifest") -> bool:
        """Whether the other run's finished stages hold for this one."""
        same = self.model_dump(exclude={"created"}) == other.model_dump(exclude={"created"})
        return same and None not in self.inputs.values()
