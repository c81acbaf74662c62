"""Opening DEST, for the jobs that only read it and need no torch."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from skytile.commands.startup import before_imports, keep_arrow_from_pandas

if TYPE_CHECKING:
    from skytile.api import Dataset


def open_dataset(dest: str, snapshot: int | str | None, options: Mapping[str, Any]) -> "Dataset":
    """Call it before the job's own imports, which it makes quicker."""
    before_imports()
    keep_arrow_from_pandas()
    from skytile import api

    return api.open(dest, snapshot, options)
