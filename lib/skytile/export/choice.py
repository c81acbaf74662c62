"""Which tiles an export takes, and with which pre-labels."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from posixpath import basename
from typing import TYPE_CHECKING, Any

from skytile.core.errors import SkytileError, UsageError
from skytile.core.progress import Progress
from skytile.dataset.reader import Reader, split_named
from skytile.detection.settings import Options
from skytile.recipe import SPLITS, UNLABELLED

if TYPE_CHECKING:
    from skytile.export.prelabels import Prelabels


@dataclass(frozen=True, slots=True)
class Choice:
    conditions: Mapping[str, Any] = field(default_factory=dict)  # of `Reader.select`
    most: int | None = None
    prelabel: str | None = None  # a MODEL
    options: Options = field(default_factory=Options)
    run_option: Mapping[str, Any] = field(default_factory=dict)
    source: str | None = None
    source_option: Mapping[str, Any] = field(default_factory=dict)


def chosen(
    whole: Reader, choice: Choice, progress: Progress
) -> tuple[Reader, "Prelabels | None", list[str]]:
    """The tiles, their pre-labels, and remarks."""
    splits = set(map(split_named, choice.conditions.get("splits", ())))
    # To a trainer, an image with no labels is background, so `unlabelled` goes only on its own.
    if UNLABELLED in splits and len(splits) > 1:
        raise UsageError("a trainer would take unlabelled tiles for background; export them apart")
    if choice.prelabel and splits - {UNLABELLED}:
        raise UsageError("--prelabel is for --split unlabelled, as it would replace labels")
    remarks, left = [], sum(shard.tiles for shard in whole.shard_entries(UNLABELLED))
    if not splits and not choice.prelabel and left:
        remarks.append(
            f"Unlabelled tiles left out, as a trainer would take them for background: {left:,}."
        )
    splits = splits or {*([UNLABELLED] if choice.prelabel else SPLITS)}
    if not any(map(whole.shard_entries, splits)):
        kind = "labelled" if len(splits) == len(SPLITS) else " or ".join(sorted(splits))
        advice = "; add labels and tile it again, or export --split unlabelled" if left else ""
        raise SkytileError(f"{whole.store.url} has no {kind} tiles{advice}")
    data = whole.select(**{**choice.conditions, "splits": sorted(splits)})
    if not len(data):
        raise UsageError(f"no tile of {whole.store.url} meets all of --split, --flight and --class")

    prelabels = None
    if choice.prelabel:
        from skytile.detection.models import open_model
        from skytile.export.prelabels import prelabels_of

        model = open_model(choice.prelabel, choice.options.classes, choice.run_option)
        name = basename(choice.prelabel.rstrip("/"))
        prelabels = prelabels_of(data, model, name, choice.options, progress)
    if choice.most:
        from skytile.export.most import most_telling

        sources = whole.source_store(choice.source, choice.source_option)
        found = prelabels.found if prelabels else {}
        keys, said = most_telling(data, choice.most, found, sources, progress)
        data, remarks = data.select(keys=keys), remarks + said
    return data, prelabels, remarks
