"""Ctrl-C in a process that owns its Spark: end that first, then unwind quietly."""

import io
import logging
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

from emberfit.execution.services import end

SPARK_STARTER = "spark-starter"
"""The name of a thread that starts Spark in the background."""

_REPEAT_SECONDS = 0.2


@contextmanager
def exit_on_interrupt(message: str) -> Iterator[None]:
    """After Ctrl-C, exit with status 1 and this line alone, whatever libraries make of it."""
    if not _is_main_thread() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    terminal, handler = sys.stderr, _Handler()
    signal.signal(signal.SIGINT, handler)
    try:
        yield
    finally:
        handler.is_over = True
        if handler.was_called:
            signal.setitimer(signal.ITIMER_REAL, 0)
            _end_starting_spark()
            print(message, file=terminal)
            sys.exit(1)
        signal.signal(signal.SIGINT, signal.default_int_handler)


@contextmanager
def handler_kept() -> Iterator[None]:
    """A new SparkContext sets a handler that calls the JVM, even in the middle of another call."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    finally:
        if _is_main_thread() and isinstance(handler, _Handler) and not handler.was_called:
            signal.signal(signal.SIGINT, handler)


class _Handler:
    was_called = is_over = False

    def __call__(self, *_: object) -> None:
        if self.is_over:
            return
        if not self.was_called:
            self.was_called = True
            self._stop_work()
        elif sys.exc_info()[1]:  # still cleaning up
            return
        raise KeyboardInterrupt

    def _stop_work(self) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        logging.disable()  # py4j and its threads report the lost JVM at length
        sys.stderr = io.StringIO()
        _end_children()  # before their folders are removed, or their tasks would write them again
        # Finalizers and some libraries swallow the exception, so it is raised until it gets out.
        signal.signal(signal.SIGALRM, self)
        signal.setitimer(signal.ITIMER_REAL, _REPEAT_SECONDS, _REPEAT_SECONDS)


def _end_starting_spark() -> None:
    """The thread may yet launch a JVM, and removes its temporary folder only once that ends."""
    for thread in threading.enumerate():
        while thread.name == SPARK_STARTER and thread.is_alive():
            _end_children()
            thread.join(0.1)
    _end_children()


def _end_children() -> None:
    end(psutil.Process().children(recursive=True))


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
