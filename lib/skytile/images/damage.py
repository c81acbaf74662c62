"""Converts a decoder's exceptions to `BadFileError`."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import dropwhile
from traceback import walk_tb

from skytile.core.errors import BadFileError, SkytileError


def damaged(cause: object) -> BadFileError:
    return BadFileError(
        f"the image is damaged or cut short ({cause}); copy it again from the original"
    )


@contextmanager
def damage_reported() -> Iterator[None]:
    """For a call into a third-party decoder, and nothing more. Those meet bad bytes with errors of
    every type. Our own parsers raise `BadFileError`, and any other error of theirs is a bug."""
    try:
        yield
    except (SkytileError, MemoryError, ImportError):  # these say nothing about the file
        raise
    except Exception as error:
        for each in (error, error.__cause__):  # Pillow wraps some errors in a SyntaxError.
            if each and _is_from_our_callback(each):
                raise each from None
        raise damaged(str(error) or type(error).__name__) from error


def _is_from_our_callback(error: BaseException) -> bool:
    """Whether the decoder had called back into our code, as it does to read a `BlobFile`."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    are_ours = (module.startswith("skytile.") for module in modules)
    return any(dropwhile(bool, are_ours))
