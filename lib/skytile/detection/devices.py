"""Which device the network runs on, and what to say when it is too small."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from skytile.core.errors import SkytileError, UsageError


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device is cuda, but PyTorch finds no GPU; use --device cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


@contextmanager
def memory_reported(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise SkytileError(f"the GPU ran out of memory; {advice}") from error
