"""Brings DEST up to date with SOURCE, starting again if either changes in the meantime."""

import time
from contextlib import suppress

from skytile.core.errors import ChangedFileError, SkytileError, StorageError
from skytile.core.progress import Progress
from skytile.dataset.commit import OvertakenError, newest_number, overtaken
from skytile.dataset.snapshot import Snapshot, newest_snapshot
from skytile.engines import choose_engine
from skytile.pipeline.context import start
from skytile.pipeline.history import History
from skytile.pipeline.job import Job
from skytile.pipeline.outcome import Outcome
from skytile.pipeline.steps import attempt
from skytile.storage import DEMO, Store, open_store

# Each attempt keeps the shards of the one before, so later ones are short.
_ATTEMPTS = 5


def run(job: Job, progress: Progress) -> Outcome:
    started = time.monotonic()
    dest = open_store(job.dest, job.dest_option)
    dest.is_disposable = job.source == DEMO
    if not job.dry_run:
        dest.check_output()
    engine = choose_engine(job.engine, job.workers, progress)
    for _ in range(_ATTEMPTS):
        # Before listing SOURCE, so that a commit never replaces a later view with an earlier one.
        base = newest_snapshot(dest)
        try:
            return attempt(start(job, History(dest, base), engine, started))
        except (ChangedFileError, OvertakenError) as error:
            cause = error
        except SkytileError:
            # Once a run is overtaken, prune may take its files from under it.
            if not _is_overtaken(dest, base):
                raise
            cause = overtaken(dest)
    raise SkytileError(f"{cause}; gave up after {_ATTEMPTS} attempts, keeping the finished shards")


def _is_overtaken(dest: Store, base: Snapshot | None) -> bool:
    with suppress(StorageError):
        return newest_number(dest) > (base.number if base else 0)
    return False
