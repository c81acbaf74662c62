"""What to say when an optional dependency is not installed."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from skytile.core.errors import SkytileError


class MissingExtraError(SkytileError, ModuleNotFoundError):
    pass


@contextmanager
def extra(name: str) -> Iterator[None]:
    """Around the imports that need the extra."""
    try:
        yield
    except ImportError as error:
        advice = f'run `pip install ".[{name}]"` in the checkout'
        if re.search(r"lib(GL|glib|gthread|xcb)", str(error)):
            advice = "YOLOX imports OpenCV, which needs `apt-get install libgl1 libglib2.0-0`"
        raise MissingExtraError(f"this needs the extra `{name}` ({error}); {advice}") from error


train_extra = partial(extra, "train")
