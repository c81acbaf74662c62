"""What removes a leak, which depends on who drew the splits."""

import shlex
from collections.abc import Sequence

from skytile.audit.panes import Pane
from skytile.dataset.reader import Reader

_RETRAIN = "It moves sources between splits, so train again afterwards"


def advise(data: Reader, leaking: Sequence[Pane]) -> str:
    if data.snapshot.written_from:
        return "The splits are those of the dataset that this one was written from; audit that."
    flags = ["--ignore-given-splits"] if any(pane.is_given for pane in leaking) else []
    flags += ["--split-by", "auto"] if data.recipe.split_by != "auto" else []
    tile = ["skytile", "tile", data.snapshot.source, data.store.url]
    if flags:
        command = shlex.join([*tile, *flags, "--resplit"])
        return f"This draws splits that keep the ground apart. {_RETRAIN}:\n  {command}"
    if data.snapshot.overlap is None:
        return (
            "These splits were never checked against pixels. This checks them, and withholds the "
            f"held-out windows that leak:\n  {shlex.join(tile)}"
        )
    return (
        "`tile` did not find these overlaps, so a new draw may leak too. Remove from SOURCE the "
        f"sources that --json lists under `leaking`, and run:\n  {shlex.join(tile)}"
    )
