"""Brings DEST up to date with SOURCE, starting again if either changes in the meantime."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, replace

from msgspec import structs

from skytile.core.errors import ChangedFileError, SkytileError, StorageError
from skytile.core.progress import Progress
from skytile.core.recipe import SPLITS, Recipe, recipe_from
from skytile.core.text import first_few
from skytile.core.threads import usable_cores
from skytile.dataset.card import refresh_card
from skytile.dataset.claims import claims_of_runs
from skytile.dataset.snapshot import (
    FlightChanges,
    Snapshot,
    newest_snapshot,
    publish,
    snapshot_numbers,
)
from skytile.pipeline.engine import Engine, LocalEngine
from skytile.pipeline.history import History
from skytile.pipeline.job import Job, uses_ray
from skytile.pipeline.outcome import Outcome
from skytile.pipeline.refusals import refuse_leak, refuse_strictly
from skytile.pipeline.scan import Listing, list_flights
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
    recipe = job.recipe(history.snapshot.recipe if history.snapshot else {})
    listing = list_flights(job.source, job.source_option, recipe, history.store)
    outcome = _bring_up_to_date(job, recipe, listing, history, engine)
    if not (waiting := sorted(listing.waiting)):
        return outcome
    remark = f"Waiting for the ready marker: {first_few(waiting)}."
    return replace(outcome, waiting=waiting, remarks=[*outcome.remarks, remark])


def _bring_up_to_date(
    job: Job, recipe: Recipe, listing: Listing, history: History, engine: Engine
) -> Outcome:
    dest, base = history.store, history.snapshot
    inputs = (listing.store.url, recipe, listing.digest)
    is_same = base and inputs == (base.source, recipe_from(base.recipe), base.listing)
    is_idle = is_same and history.is_whole and not job.resplit and not _is_unmeasured(base, recipe)
    if base and is_idle and not job.dry_run:
        if job.strict:
            set_aside = base.counts.statuses.get("set_aside", 0)
            refuse_strictly(set_aside, base.set_aside.values(), base.unread)
            refuse_leak(base.overlap)
        return _outcome(dest, base, tidy(dest, base), changed=False)

    update = Update(job, recipe, listing, history, engine).prepare()
    if update is None:
        return Outcome(dest=dest.url, snapshot=None, changed=False)
    snapshot = update.snapshot
    is_unchanged = base and history.is_whole and (is_idle or _content(snapshot) == _content(base))
    outcome = _outcome(dest, snapshot, update.remarks, changed=not is_unchanged)
    outcome = replace(outcome, **asdict(update.flights))
    if job.dry_run:
        newest = base.number if base else None
        return replace(outcome, snapshot=newest, dry_run=True, advice=update.advice)
    if base and is_unchanged:
        snapshot = base
    # The number may be free again if it was both taken and pruned while this run worked.
    elif _newest_number(dest) >= snapshot.number or not publish(dest, snapshot):
        raise _overtaken(dest)
    return replace(
        outcome,
        snapshot=snapshot.number,
        shards_written=update.shards_written,
        remarks=[*outcome.remarks, *tidy(dest, snapshot)],
    )


def _is_unmeasured(snapshot: Snapshot | None, recipe: Recipe) -> bool:
    """Releases before 0.3 kept no overlap graph."""
    if snapshot is None or snapshot.overlap or recipe.split_by != "auto":
        return False
    wanted = SPLITS if recipe.holds_out else SPLITS[1:]
    return any(shard.split in wanted for shard in snapshot.shards)


def _content(snapshot: Snapshot) -> Snapshot:
    """Without what does not call for a new snapshot, such as the arrival of a flight log."""
    return structs.replace(
        snapshot,
        number=0,
        created_at=None,
        seconds=None,
        version=None,
        job=None,
        flights=FlightChanges(),
        changed_settings=(),
        listing="",
        shared_files={
            path: file for path, file in snapshot.shared_files.items() if file.has_labels
        },
        unread=tuple(group for group in snapshot.unread if group.loses_labels),
        unread_files=0,
    )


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


def _outcome(dest: Store, snapshot: Snapshot, remarks: Sequence[str], *, changed: bool) -> Outcome:
    overlap = snapshot.overlap
    return Outcome(
        dest=dest.url,
        snapshot=snapshot.number,
        changed=changed,
        classes=snapshot.classes,
        counts=snapshot.counts,
        reasons=list(snapshot.set_aside.values()),
        unread_files=snapshot.unread_files,
        unread=snapshot.unread,
        leaked=overlap.leaked if overlap else None,
        unchecked=overlap.unchecked if overlap else 0,
        unchecked_sources=overlap.unchecked_sources if overlap else (),
        remarks=[*snapshot.remarks, *snapshot.split_remarks, *remarks],
    )
