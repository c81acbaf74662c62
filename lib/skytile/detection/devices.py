"""Which device the network runs on, and what to say when it is too small."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from skytile.core.errors import SkytileError, UsageError

DETECTING_ADVICE = "use a smaller --batch, --mode sliced, or --device cpu"


def choose_device(name: str) -> torch.device:
    if name == "cuda" and not torch.cuda.is_available():
        raise UsageError("--device is cuda, but PyTorch finds no GPU; use --device cpu")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    return torch.device("cuda", torch.cuda.current_device())


def placed(name: str, cores: int) -> torch.device:
    """The device, in a process that uses no more than these cores."""
    torch.set_num_threads(min(cores, torch.get_num_threads()))
    return choose_device(name)


@contextmanager
def memory_reported(advice: str) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise SkytileError(f"the GPU ran out of memory; {advice}") from error
