"""Lossless, leak-free training tiles from drone flights."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from skytile.core.errors import SkytileError, StorageError, UsageError

if TYPE_CHECKING:
    from skytile.api import Dataset, open, predict, tile, write

__version__ = "0.3.0"
__all__ = [
    "Dataset",
    "SkytileError",
    "StorageError",
    "UsageError",
    "open",
    "predict",
    "tile",
    "write",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def __getattr__(name: str) -> Any:
    # NumPy and Arrow load on first use, so that `skytile --help` does not wait for them.
    if name in __all__:
        return getattr(import_module("skytile.api"), name)
    raise AttributeError(f"module 'skytile' has no attribute {name!r}")
