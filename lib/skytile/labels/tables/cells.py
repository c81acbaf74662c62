"""Numbers and shapes, as a table's cells spell them."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

import numpy as np

from skytile.geometry.objects import Outline
from skytile.labels.label_file import quoted
from skytile.labels.shapes import outline_of

_BLANK = frozenset(("", "nan", "na", "n/a", "#n/a", "null", "none", "[]", "-", "polygon empty"))
_NUMBER = re.compile(r"[-+]?(?:\d+[.,]?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_WKT_POINTS = re.compile(r"(?:MULTI)?POINT *Z? *\(", re.IGNORECASE)
_TRUE = frozenset(("1", "1.0", "true", "yes"))
_DECIMAL_COMMA = re.compile(r"-?\d+,\d+")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}[,.]\d{3}")
_END_OF_RING = re.compile(r"[\])]\s*[\])]\s*,")


def cell(cells: Sequence[str], index: int | None) -> str:
    return cells[index].strip() if index is not None and index < len(cells) else ""


def is_blank(text: str) -> bool:
    return text.lower() in _BLANK


def is_number(text: str) -> bool:
    return bool(_NUMBER.fullmatch(text.strip()))


def is_true(text: str) -> bool:
    return text.lower() in _TRUE


def decimal_mark(texts: Iterable[str], commas_likely: bool) -> str | None:
    """The mark that a table's numbers use, or None if 1.234 could be over a thousand."""
    plain = [text for text in texts if not _THOUSANDS.fullmatch(text)]
    if any(map(_DECIMAL_COMMA.fullmatch, plain)):
        return ","
    return None if commas_likely and not any("." in text for text in plain) else "."


def number(text: str, mark: str | None) -> float:
    if mark == "," and _DECIMAL_COMMA.fullmatch(text):
        return float(text.replace(",", "."))
    if mark != "." and _THOUSANDS.fullmatch(text):
        raise ValueError(f"{quoted(text)} may be thousands or a decimal; save it without grouping")
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{quoted(text)} is not a plain number; correct it") from None


def points(text: str) -> list[list[float]]:
    """Those of a WKT point or multipoint. Anything else has none."""
    if not _WKT_POINTS.match(text):
        return []
    import shapely

    with np.errstate(all="ignore"):
        found = shapely.get_coordinates(shapely.from_wkt(text, on_invalid="ignore"))
    return list(found.tolist())


def shape(text: str) -> Outline:
    """The numbers of bounds, a ring, a list of rings, or WKT. Anything else has none."""
    # No other WKT is parsed: collections can nest without end, which GEOS does not survive.
    if text[:12].upper().startswith(("POLYGON", "MULTIPOLYGON")):
        import shapely

        with np.errstate(all="ignore"):
            return outline_of(shapely.from_wkt(text, on_invalid="fix"))
    try:
        return [ring for each in _END_OF_RING.split(text) for ring in _lists(each)]
    except ValueError:
        return []


def _lists(text: str) -> Outline:
    lists = (part.strip(", \t") for part in re.split(r"[\[\]()]", text))
    parts = [list(map(float, re.split(r"[\s,;]+", part))) for part in lists if part]
    if any(len(part) != 2 for part in parts):
        return parts
    ring = list(chain.from_iterable(parts))
    return [ring[:-2] if len(ring) > 6 and ring[:2] == ring[-2:] else ring]
