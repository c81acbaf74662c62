"""What to say when an optional dependency is not installed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from skytile.core.errors import SkytileError


class MissingExtraError(SkytileError, ModuleNotFoundError):
    pass


@contextmanager
def train_extra() -> Iterator[None]:
    """Around the imports that need the extra."""
    try:
        yield
    except ImportError as error:
        advice = 'run `pip install ".[train]"` in the checkout'
        if re.search(r"lib(GL|glib|gthread|xcb)", str(error)):
            advice = "YOLOX imports OpenCV, which needs `apt-get install libgl1 libglib2.0-0`"
        raise MissingExtraError(f"this needs the extra `train` ({error}); {advice}") from error
