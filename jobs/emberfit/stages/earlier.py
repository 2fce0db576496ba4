"""For `ingest` and `score`: what the earlier runs of a scoring job have left for this one."""

from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256

from emberfit.ingest.bookmark import BOOKMARK, Bookmark
from emberfit.results.scoring import ScoreResult
from emberfit.runs.manifest import MANIFEST
from emberfit.runs.run import Run
from emberfit.scoring import memory
from emberfit.scoring.fleet import HISTORY_ROWS, SCORED_ROWS, EarlierRows
from emberfit.scoring.memory import Ledger, Memory
from emberfit.storage.files import as_json, read_json, remove


def latest_memory(run: Run) -> Memory | None:
    """None unless it covers exactly the job's other runs, which none of them need be opened for."""
    own = [found for found in _memories(run) if found.ledger.job == _job(run)]
    if not (own and run.manifest.spec["only_new"] and own[0].ledger.settings == _settings(run)):
        return None
    covered = set(runs_in(own[0]))
    others = {folder.name for folder in run.folder.parent.iterdir()} - {run.folder.name}
    return own[0] if {_run_of(found) for found in own} <= covered <= others else None


def runs_in(found: Memory) -> list[str]:
    return [*found.ledger.runs, _run_of(found)]


def same_job(run: Run) -> list[Run]:
    """The other runs that scored the same source with the same model, the newest first."""
    others = run.others() if run.manifest.spec["only_new"] else []
    return [other for other in others if _job(other) == _job(run) and other.finished("score")]


def stored_rows(runs: list[Run]) -> tuple[list[EarlierRows], int]:
    """All that these runs added to their job's rows, and how many those are."""
    stored, count = [], 0
    for run in runs:
        scored = SCORED_ROWS if run.manifest.format > 1 else "predictions"
        result = run.read(ScoreResult)
        count += result.rows + result.history_rows
        for table, rows in ((scored, result.rows), (HISTORY_ROWS, result.history_rows)):
            partitions = run.partitions("score", table) if rows else []
            stored += [EarlierRows(own, table == scored) for own in partitions]
    return stored, count


def new_ledger(run: Run, covered: list[str], rows: int) -> Ledger:
    file = run.folder / "ingest" / BOOKMARK
    return Ledger(
        job=_job(run),
        settings=_settings(run),
        written=datetime.now(UTC),
        runs=covered,
        rows=rows,
        bookmark=Bookmark.model_validate(read_json(file) if file.exists() else {}),
    )


def forget_old_memories(run: Run) -> None:
    """They only save time. The one that this run has read stays, in case the run is repeated."""
    for old in _memories(run)[max(run.spec.keep_runs - 1, 1) :]:
        remove(old.folder / memory.LEDGER)  # first, so that a part is never taken for the whole
        remove(old.folder)


def _memories(run: Run) -> list[Memory]:
    """Of the pipeline's other runs, the newest first."""
    found = []
    for ledger in run.folder.parent.glob(f"*/score/{memory.FOLDER}/{memory.LEDGER}"):
        with suppress(FileNotFoundError):  # another run has just removed it
            if (ledger.parents[1] / MANIFEST).exists():
                found.append(Memory.open(ledger.parent))
    found = [own for own in found if _run_of(own) != run.folder.name]
    return sorted(found, key=lambda own: own.ledger.written, reverse=True)


def _run_of(found: Memory) -> str:
    return found.folder.parents[1].name


def _job(run: Run) -> str:
    spec = run.manifest.spec
    return f"{spec.get('model')} {spec.get('version')} {spec['data']['train']}"


def _settings(run: Run) -> str:
    spec = run.manifest.spec
    return sha256(as_json([spec["data"], spec["only_new"]])).hexdigest()
