"""Starting a training run, or taking one up again."""

from collections.abc import Mapping
from dataclasses import fields, replace
from functools import partial
from typing import Any

from skytile.core.errors import SkytileError, UsageError
from skytile.core.progress import Progress, silent
from skytile.dataset.reader import Reader
from skytile.dataset.snapshot import require_snapshot
from skytile.detection.yolox.loop import fit
from skytile.detection.yolox.run_folder import CHECKPOINT, WEIGHTS, Checkpoint, RunFolder, RunRecord
from skytile.detection.yolox.settings import Hardware, Settings
from skytile.detection.yolox.starting_weights import starting_network
from skytile.loading.fetching import split_shards
from skytile.storage import Store, file_at

# These say when to look and when to stop, rather than what is learnt.
_MAY_CHANGE = ("epochs", "steps", "patience", "validate_every")


def train(
    dest: Store,
    run: RunFolder,
    asked: Mapping[str, Any],
    *,
    snapshot: int | str | None = None,
    selection: Mapping[str, Any] | None = None,
    hardware: Hardware = Hardware(),  # noqa: B008
    weights_options: Mapping[str, Any] | None = None,
    progress: Progress = silent,
) -> RunRecord:
    """`asked` holds fields of `Settings`. A run that RUN already holds goes on with its own."""
    if "epochs" in asked and "steps" in asked:
        raise UsageError("--epochs and --steps both say how long to train; give one")
    checkpoint = run.checkpoint()
    if checkpoint:
        reader = _opened(
            dest, snapshot or checkpoint.record.snapshot, selection or checkpoint.record.selection
        )
        settings = _resumed_settings(checkpoint.record, reader, asked, run)
    else:
        reader = _opened(dest, snapshot, selection)
        settings = _begin(reader, selection or {}, run, Settings(**asked), weights_options or {})
    del checkpoint

    work = partial(fit, reader, run, settings, hardware, progress)
    if hardware.workers is None:
        work()
    else:
        from skytile.detection.yolox.ray_training import on_ray_workers

        on_ray_workers(work, hardware.workers, hardware.device)
    return run.record()


def _opened(dest: Store, snapshot: int | str | None, selection: Mapping[str, Any] | None) -> Reader:
    reader = Reader(dest, require_snapshot(dest, snapshot))
    return reader.select(**selection) if selection else reader


def _begin(
    reader: Reader,
    selection: Mapping[str, Any],
    run: RunFolder,
    settings: Settings,
    options: Mapping[str, Any],
) -> Settings:
    """Every worker starts from a checkpoint, so only the driver needs the starting weights."""
    split_shards(reader, "train")
    if not reader.snapshot.counts.splits["train"].objects:
        raise UsageError(f"the train split of {reader.store.url} has no objects to learn from")
    if WEIGHTS in run.store.list(deep=False):
        raise SkytileError(
            f"{run.store.url} holds weights but no {CHECKPOINT} to go on from; name a new --out, "
            f"with --weights {run.store.url_of(WEIGHTS)} to start from them"
        )
    network = starting_network(settings, len(reader.classes), options)
    record = RunRecord(
        dataset=reader.store.url,
        snapshot=reader.snapshot.number,
        selection=dict(selection),
        shards=reader.snapshot.shards_digest,
        classes=reader.snapshot.classes,
        recipe=reader.snapshot.recipe,
        settings=_recorded(settings),
    )
    run.save(Checkpoint(record, network.state_dict(), {}))
    return record.settings


def _resumed_settings(
    record: RunRecord, reader: Reader, asked: Mapping[str, Any], run: RunFolder
) -> Settings:
    if record.shards != reader.snapshot.shards_digest:
        raise UsageError(
            f"{run.store.url} was trained on other tiles (snapshot {record.snapshot} of "
            f"{record.dataset}); name a new --out"
        )
    no_length: dict[str, Any] = (
        {"epochs": None, "steps": None} if {"epochs", "steps"} & asked.keys() else {}
    )
    settings = _recorded(replace(record.settings, **{**no_length, **asked}))
    for field in fields(Settings):
        before, now = getattr(record.settings, field.name), getattr(settings, field.name)
        if before != now and field.name not in _MAY_CHANGE:
            raise UsageError(
                f"{run.store.url} holds a run with --{field.name} {before}, not {now}; leave the "
                "flag out to go on with it, or name a new --out"
            )
    return settings


def _recorded(settings: Settings) -> Settings:
    """With the rate spelt out, and the weights' location absolute and free of credentials."""
    weights = settings.weights
    if weights not in ("coco", "none"):
        store, name = file_at(weights)
        weights = store.url_of(name)
    return replace(settings, weights=weights, rate=settings.schedule.rate)
