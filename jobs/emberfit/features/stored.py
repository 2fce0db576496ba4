"""The base of everything fitted: plain values and arrays that are stored as JSON."""

from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator
from upath import UPath

_as_list = PlainSerializer(np.ndarray.tolist, when_used="json")

Array = Annotated[np.ndarray, PlainValidator(lambda values: np.asarray(values, float)), _as_list]
Indices = Annotated[np.ndarray, PlainValidator(lambda values: np.asarray(values, int)), _as_list]


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    def save(self, path: Path | UPath) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.model_dump_json().encode())

    @classmethod
    def load(cls, path: Path | UPath) -> Self:
        return cls.model_validate_json(path.read_bytes())
