"""Users' pipelines, from torchvision or Albumentations, applied to all of a tile's labels.

A pipeline is run one step at a time, and the labels are clipped after each. Otherwise a point that
a crop has cut off would come back in the padding that a later step adds.
"""

from collections.abc import Callable
from typing import Any

from skytile.core.errors import UsageError
from skytile.loading.transforms.pipeline import Pipeline, Untransformed

__all__ = ["Pipeline", "Untransformed", "pipeline_of"]


def pipeline_of(transform: Callable[..., Any]) -> Pipeline:
    if not callable(transform):
        raise UsageError(
            f"transform is a {type(transform).__name__}; give a torchvision v2.Compose, "
            "an albumentations.Compose, or a function of (image, target)"
        )
    # By name, as importing Albumentations is slow, and asks the internet for updates.
    if any(kind.__module__.startswith("albumentations.") for kind in type(transform).__mro__):
        from skytile.loading.transforms.albumentations import AlbumentationsPipeline

        return AlbumentationsPipeline(transform)
    from skytile.loading.transforms.torchvision import TorchvisionPipeline

    return TorchvisionPipeline(transform)
