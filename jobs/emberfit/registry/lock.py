"""A lock in the registry itself, so that it holds for every deployment that shares the registry.

MLflow has no transactions for its clients, but its store gives a name to one registered model only.
Whoever creates the model with the lock's name holds the lock, until they delete it.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from secrets import token_hex
from typing import TYPE_CHECKING

from emberfit.registry.tracking import unless

if TYPE_CHECKING:
    from mlflow import MlflowClient

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0
"""A holder makes only a few calls, so one that is seen for this long has died. Each waiter
counts on its own clock, and machines need not agree on the time."""

_HOLDER = "emberfit.holder"
_PAUSE_SECONDS = 0.1


@contextmanager
def locked(client: MlflowClient, name: str) -> Iterator[None]:
    lock, token = f"{name}-emberfit-lock", token_hex(8)
    seen, since = None, time.monotonic()
    while (holder := _claim(client, lock, token)) != token:
        if holder != seen:
            seen, since = holder, time.monotonic()
        elif holder and time.monotonic() - since > LEASE_SECONDS:
            log.warning("Taking over the lock on %s, whose holder has not ended.", name)
            # In turn, or a second waiter might delete the lock that the first has just taken.
            with locked(client, f"{name}-{holder}"):
                _release(client, lock, holder)
        time.sleep(_PAUSE_SECONDS)
    try:
        yield
    finally:
        _release(client, lock, token)


def _claim(client: MlflowClient, lock: str, token: str) -> str | None:
    """Take the lock if it is free, and return its holder."""
    # MLflow gives the second code if the rival lets go while MLflow words the first.
    with unless("RESOURCE_ALREADY_EXISTS", "RESOURCE_DOES_NOT_EXIST"):
        client.create_registered_model(lock, {_HOLDER: token}, "Held during a promotion.")
    return _holder(client, lock)


def _release(client: MlflowClient, lock: str, token: str) -> None:
    if _holder(client, lock) == token:
        client.delete_registered_model(lock)


def _holder(client: MlflowClient, lock: str) -> str | None:
    with unless("RESOURCE_DOES_NOT_EXIST"):
        return client.get_registered_model(lock).tags.get(_HOLDER, "unknown")
    return None
