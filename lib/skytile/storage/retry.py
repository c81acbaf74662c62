"""Retries of transient failures, with backoff and jitter."""

import errno
import random
import time
from collections.abc import Callable
from typing import TypeVar

from skytile.core.errors import MissingFileError, SkytileError, StorageError

T = TypeVar("T")

# About 20 s in all. If one request in ten fails, one call in a billion runs out of tries.
PAUSES_S = (0.05, 0.1, 0.2, 0.5, 1.0, 2.0, 5.0, 10.0)

_PERMANENT = (PermissionError, IsADirectoryError, NotADirectoryError, FileExistsError)
_PERMANENT_ERRNOS = (errno.EROFS, errno.ENAMETOOLONG, errno.ELOOP, errno.ENOTSUP)
_FEW_TRIES = 4


class LikelyPermanentError(Exception):
    """Most often a mistake, which its maker should not wait long to hear of."""


def retrying(action: str, url: str, attempt: Callable[[], T]) -> T:
    """Each library has its own errors for a broken connection, so the unknown is retried."""
    tries = 0
    while True:
        tries += 1
        try:
            return attempt()
        except (SkytileError, MemoryError):
            raise
        except FileNotFoundError as error:
            raise MissingFileError(f"cannot {action} {url}: it does not exist") from error
        except Exception as error:
            cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
            if isinstance(error, _PERMANENT) or getattr(error, "errno", None) in _PERMANENT_ERRNOS:
                raise StorageError(f"cannot {action} {url}: {cause}") from error
            if tries > len(PAUSES_S) or (
                isinstance(error, LikelyPermanentError) and tries >= _FEW_TRIES
            ):
                raise StorageError(f"cannot {action} {url} ({tries} tries): {cause}") from error
            # Jitter keeps throttled workers from all coming back at once.
            time.sleep(PAUSES_S[tries - 1] * random.uniform(0.75, 1.25))
