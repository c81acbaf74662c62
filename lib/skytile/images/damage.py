"""Turning whatever a decoder raises into a message about the file."""

from collections.abc import Iterator
from contextlib import contextmanager

from skytile.core.errors import BadFileError, SkytileError


def damaged(cause: object) -> BadFileError:
    return BadFileError(
        f"the image is damaged or cut short ({cause}); copy it again from the original"
    )


@contextmanager
def damage_reported() -> Iterator[None]:
    """Decoders meet bad bytes with errors of every type, so none can be singled out."""
    try:
        yield
    except (SkytileError, MemoryError, ImportError):  # these say nothing about the file
        raise
    except Exception as error:
        raise damaged(str(error) or type(error).__name__) from error
