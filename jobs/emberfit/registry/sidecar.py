"""A second process for a command's calls to MLflow.

Importing MLflow and opening its database takes longer than all the rest of a small fit, and holds
the GIL. In a process of its own it happens on another core, while the command reads its rows.
"""

import atexit
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from multiprocessing.connection import Connection, Pipe
from operator import methodcaller
from typing import Any, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

_connection: Connection | None = None


def start(prepare: Callable[[], object]) -> None:
    """Only in a process that has just begun: forking is not safe once libraries have threads."""
    global _connection
    if "numpy" in sys.modules:
        return
    ours, its = Pipe()
    if not (child := os.fork()):
        ours.close()
        _serve(its, prepare)
    its.close()
    _connection = ours
    atexit.register(_stop, child)


def in_sidecar(method: Method) -> Method:
    """Run there if it was started. The object, the arguments and the result are pickled."""

    @wraps(method)
    def call(self: object, *arguments: object) -> object:
        if not _connection:
            return method(self, *arguments)
        _connection.send((methodcaller(method.__name__, *arguments), self))
        result, error = _connection.recv()
        if error:
            raise error
        return result

    return cast(Method, call)


def _serve(connection: Connection, prepare: Callable[[], object]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the command answers Ctrl-C, and then ends this
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    os.dup2(2, 1)  # whatever MLflow prints is not the outcome
    try:
        with suppress(Exception):  # the first call meets the same fault, and reports it
            prepare()
        while True:
            call, target = connection.recv()
            try:
                connection.send((call(target), None))
            except Exception as error:
                connection.send((None, error))
    finally:
        os._exit(0)


def _stop(child: int) -> None:
    with suppress(ProcessLookupError):
        os.kill(child, signal.SIGTERM)
