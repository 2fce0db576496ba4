"""A bar over a run's tasks, on a terminal or in a notebook. Short runs show none."""

import logging
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from emberfit.runs.run import Run

DELAY_SECONDS = 1
_TICK_SECONDS = 0.3
_FORMAT = "{desc:<32} |{bar:20}| {n}/{total} tasks, {elapsed}"


@contextmanager
def showing_progress(run: Run, tasks: list[str]) -> Iterator[None]:
    if not (sys.stderr.isatty() or "ipykernel" in sys.modules):
        yield
        return
    from tqdm import tqdm
    from tqdm.contrib.logging import logging_redirect_tqdm

    size: Any = {"ncols": 80, "nrows": 20}  # a notebook or a container may report none
    bar = tqdm(tasks, bar_format=_FORMAT, leave=False, delay=DELAY_SECONDS, miniters=0, **size)
    done = threading.Event()

    def tick() -> None:
        while not done.wait(_TICK_SECONDS):
            waiting = [task for task in tasks if not run.finished(task)] or tasks[-1:]
            bar.set_description_str(f"{waiting[0]} {run.executor.progress}", refresh=False)
            bar.update(tasks.index(waiting[0]) - bar.n)

    ticker, logger = threading.Thread(target=tick, daemon=True), logging.getLogger("emberfit")
    with bar, logging_redirect_tqdm([logger] if logger.handlers else []):
        ticker.start()
        try:
            yield
        finally:
            done.set()
            ticker.join()
