"""Why a location gave no images or no labels, and what its user probably meant."""

import re
from collections.abc import Collection

from skytile.dataset.layout import is_own_file
from skytile.sources.suffixes import is_archive
from skytile.storage import Store

_PATTERN = re.compile(r"[*?]")


def why_empty(location: str, store: Store) -> str:
    if location == "demo":
        return "does not exist; for the sample flights, write `demo:` with its colon"
    if _PATTERN.search(store.url):
        return "does not exist; patterns are not expanded, so name the folder"
    return f"does not exist, or is empty; {store.advice_if_empty}"


def why_no_images(role: str, paths: Collection[str]) -> str:
    if any(map(is_own_file, paths)):
        swapped = "are SOURCE and DEST swapped? " if role == "SOURCE" else ""
        return f"holds a skytile dataset and no full images; {swapped}{role} is the flights."
    return f"holds no images{how_to_unpack(paths)}."


def how_to_unpack(paths: Collection[str]) -> str:
    archive = min(filter(is_archive, paths), default=None)
    return f"; unpack {archive} first" if archive else ""
