"""The base of everything fitted: plain values and arrays that are stored as JSON."""

from base64 import b64decode, b64encode
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator
from upath import UPath

_as_list = PlainSerializer(np.ndarray.tolist, when_used="json")

Array = Annotated[np.ndarray, PlainValidator(lambda values: np.asarray(values, float)), _as_list]
Indices = Annotated[np.ndarray, PlainValidator(lambda values: np.asarray(values, int)), _as_list]


def _pack(matrix: np.ndarray) -> list[Any]:
    return [matrix.shape, b64encode(matrix.astype("<f4").tobytes()).decode()]


def _unpack(stored: Any) -> np.ndarray:
    if isinstance(stored, np.ndarray):
        return stored
    return np.frombuffer(b64decode(stored[1]), "<f4").reshape(stored[0]).astype(float)


Packed = Annotated[np.ndarray, PlainValidator(_unpack), PlainSerializer(_pack, when_used="json")]
"""A large matrix, stored as its shape and its values in single precision and Base64."""


class Stored(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", ser_json_inf_nan="constants")

    def save(self, path: Path | UPath) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(self.model_dump_json().encode())

    @classmethod
    def load(cls, path: Path | UPath) -> Self:
        return cls.model_validate_json(path.read_bytes())
