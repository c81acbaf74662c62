"""Brings DEST up to date with SOURCE, starting again if either changes in the meantime."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from msgspec import structs

from skytile.core.errors import ChangedFileError, SkytileError, StorageError
from skytile.core.progress import Progress
from skytile.core.settings import settings_of
from skytile.core.text import first_few
from skytile.core.threads import usable_cores
from skytile.dataset.card import refresh_card
from skytile.dataset.claims import claims_of_runs
from skytile.dataset.snapshot import Snapshot, newest_snapshot, publish, snapshot_numbers
from skytile.pipeline.engine import Engine, LocalEngine
from skytile.pipeline.history import History
from skytile.pipeline.job import Job, uses_ray
from skytile.pipeline.listing import Listing, list_flights
from skytile.pipeline.outcome import Outcome
from skytile.pipeline.refusals import strict_refusal
from skytile.pipeline.update import Update
from skytile.storage import DEMO, Store, open_store

# Each attempt keeps the shards of the one before, so later ones are short.
_ATTEMPTS = 5


class _OvertakenError(SkytileError):
    pass


def choose_engine(name: str, workers: int | None, progress: Progress) -> Engine:
    if uses_ray(name):
        from skytile.pipeline.ray_engine import RayEngine

        return RayEngine(workers or 0, progress)
    return LocalEngine(workers or usable_cores(), progress)


def run(job: Job, progress: Progress) -> Outcome:
    dest = open_store(job.dest, job.dest_option)
    dest.is_disposable = job.source == DEMO
    if not job.dry_run:
        dest.check_output()
    engine = choose_engine(job.engine, job.workers, progress)
    for _ in range(_ATTEMPTS):
        # Before listing SOURCE, so that a commit never replaces a later view with an earlier one.
        base = newest_snapshot(dest)
        try:
            return attempt(job, History(dest, base), engine)
        except (ChangedFileError, _OvertakenError) as error:
            cause = error
        except SkytileError:
            # Once a run is overtaken, prune may take its files from under it.
            if not _is_overtaken(dest, base):
                raise
            cause = _overtaken(dest)
    raise SkytileError(f"{cause}; gave up after {_ATTEMPTS} attempts, keeping the finished shards")


def attempt(job: Job, history: History, engine: Engine) -> Outcome:
    dest, base = history.store, history.snapshot
    recipe = job.recipe(base.recipe if base else {})
    listing = list_flights(job.source, job.source_option, recipe, dest)
    inputs = (listing.store.url, settings_of(recipe), listing.digest)
    is_same = base and inputs == (base.source, base.recipe, base.listing)
    is_idle = is_same and history.is_whole and not job.resplit
    if base and is_idle and not job.dry_run:
        if job.strict and base.set_aside:
            raise strict_refusal(base.counts.statuses["set_aside"], base.set_aside.values())
        return _outcome(dest, base, [*_waiting(listing), *tidy(dest, base)], changed=False)

    update = Update(job, recipe, listing, history, engine).prepare()
    if update is None:
        return Outcome(dest=dest.url, snapshot=None, changed=False, remarks=_waiting(listing))
    snapshot, remarks = update.snapshot, [*update.remarks, *_waiting(listing)]
    is_unchanged = base and history.is_whole and (is_idle or _content(snapshot) == _content(base))
    if job.dry_run:
        outcome = _outcome(dest, snapshot, remarks, changed=not is_unchanged)
        newest = base.number if base else None
        return replace(outcome, snapshot=newest, dry_run=True, advice=update.advice)
    if base and is_unchanged:
        return _outcome(dest, base, remarks + tidy(dest, base), changed=False)
    # The number may be free again if it was both taken and pruned while this run worked.
    if _newest_number(dest) >= snapshot.number or not publish(dest, snapshot):
        raise _overtaken(dest)
    outcome = _outcome(dest, snapshot, remarks + tidy(dest, snapshot), changed=True)
    return replace(outcome, shards_written=update.shards_written)


def _content(snapshot: Snapshot) -> Snapshot:
    with_labels = {path: file for path, file in snapshot.shared_files.items() if file.has_labels}
    return structs.replace(snapshot, number=0, listing="", shared_files=with_labels)


def _newest_number(dest: Store) -> int:
    return max(snapshot_numbers(dest), default=0)


def _is_overtaken(dest: Store, base: Snapshot | None) -> bool:
    with suppress(StorageError):
        return _newest_number(dest) > (base.number if base else 0)
    return False


def _overtaken(dest: Store) -> _OvertakenError:
    return _OvertakenError(f"another run committed to {dest.url} first")


def tidy(dest: Store, snapshot: Snapshot) -> list[str]:
    """What follows a commit. The next run makes up for it, so it cannot fail this one."""
    try:
        dest.delete(claims_of_runs(dest, snapshot.number)[1])
        if refresh_card(dest, snapshot):
            return []
    except StorageError as error:
        return [f"The dataset card may be out of date until the next run: {error}."]
    return ["README.md in DEST is not skytile's and was left alone, so there is no dataset card."]


def _waiting(listing: Listing) -> list[str]:
    flights = sorted(listing.waiting)
    return [f"Waiting for the ready marker: {first_few(flights)}."] if flights else []


def _outcome(dest: Store, snapshot: Snapshot, remarks: Sequence[str], *, changed: bool) -> Outcome:
    return Outcome(
        dest=dest.url,
        snapshot=snapshot.number,
        changed=changed,
        classes=snapshot.classes,
        counts=snapshot.counts,
        reasons=list(snapshot.set_aside.values()),
        remarks=[*snapshot.remarks, *snapshot.split_remarks, *remarks],
    )
