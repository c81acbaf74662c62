"""Columns that users add to tiles. Each is a key of the record and a column of the manifest."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from skytile.core.errors import SkytileError

# A type's name, as a snapshot records it, by the column's name.
Columns = Mapping[str, str]
NO_COLUMNS: Columns = {}

TYPES = {
    "bool": pa.bool_(),
    "int64": pa.int64(),
    "float64": pa.float64(),
    "string": pa.string(),
    "list<float64>": pa.list_(pa.float64()),
}
_TYPE_OF = {bool: "bool", int: "int64", float: "float64", str: "string", list: "list<float64>"}
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,63}")


def plain_columns(given: Mapping[Any, Any], taken: Iterable[str]) -> dict[str, Any]:
    """As JSON holds them, without the missing values. ValueError says what cannot be stored."""
    plain = {}
    for name, value in given.items():
        if not (isinstance(name, str) and _NAME.fullmatch(name)) or name in taken:
            raise ValueError(
                f"{name!r} cannot name a column; use letters, digits and _, "
                "and no name that a tile has already"
            )
        if (value := _plain(name, value)) is not None:
            plain[name] = value
    return plain


def _plain(name: str, value: Any) -> Any:
    if value is None or isinstance(value, str):
        return value and str(value)
    array = np.asarray(value if not isinstance(value, list | tuple) or value else np.empty(0))
    if array.dtype.kind not in "biuf" or array.ndim > 1:
        raise ValueError(
            f"the column {name!r} is a {type(value).__name__}; "
            "give a number, a bool, a string or a list of numbers"
        )
    if not np.isfinite(array).all():
        return None
    return (array.astype(float) if array.ndim else array).tolist()


def columns_of(values: Iterable[Mapping[str, Any] | None]) -> dict[str, str]:
    """The types of some tiles' plain columns."""
    kinds = {(name, type(value)) for each in values for name, value in (each or {}).items()}
    return merged({name: _TYPE_OF[kind]} for name, kind in kinds)


def merged(several: Iterable[Columns]) -> dict[str, str]:
    types: dict[str, str] = {}
    for columns in several:
        for name, kind in columns.items():
            both = sorted({kind, types.get(name, kind)})
            if len(both) > 1 and both != ["float64", "int64"]:
                raise SkytileError(
                    f"the column {name!r} is {both[0]} in some tiles and {both[1]} in others; "
                    "give it one type"
                )
            types[name] = both[0]
    return dict(sorted(types.items()))


def fields_of(columns: Columns) -> list[pa.Field]:
    return [pa.field(name, TYPES[kind]) for name, kind in columns.items()]
