"""The weights that fine-tuning starts from: YOLOX's own on COCO, or a file."""

import io
import os
from collections.abc import Mapping
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.request import urlopen

import numpy as np
import safetensors.torch
import torch
from torch import Tensor

from skytile.core.errors import SkytileError, UsageError
from skytile.detection.yolox.network import Network
from skytile.detection.yolox.settings import Settings
from skytile.storage import file_at, open_store

RELEASE = "https://github.com/Megvii-BaseDetection/YOLOX/releases/download/0.1.1rc0"
_CLASS_LAYERS = "head.cls_preds."


def starting_network(settings: Settings, classes: int, options: Mapping[str, Any]) -> Network:
    """The layers that name classes start afresh unless the file has as many classes."""
    torch.manual_seed(settings.seed)
    network = Network(settings.model, classes)
    if settings.from_scratch:
        return network
    if settings.weights == "coco":
        tensors = _coco_weights(settings.model)
    else:
        store, name = file_at(settings.weights, options)
        tensors = _tensors_in(store.read(name), store.url_of(name))
    own = network.state_dict()
    fitting = {
        name: tensors[name]
        for name in own
        if name in tensors and tensors[name].shape == own[name].shape
    }
    lacking = [name for name in own if name not in fitting and not name.startswith(_CLASS_LAYERS)]
    if unfit := lacking or sorted(tensors.keys() - own.keys()):
        raise UsageError(
            f"--weights {settings.weights} is not a YOLOX-{settings.model} ({unfit[0]} does not "
            "fit); name its size with --model"
        )
    network.load_state_dict(own | fitting)
    return network


def _coco_weights(model: str) -> dict[str, Tensor]:
    """Cached where the yolox package keeps them, so that one download serves both."""
    name = f"yolox_{model}.pth"
    cache = open_store(Path(os.environ.get("YOLOX_HOME", "~/.cache/yolox"), "weights"))
    if (data := cache.read_if_present(name)) is not None:
        return _tensors_in(data, cache.url_of(name))
    url = f"{RELEASE}/{name}"
    try:
        with urlopen(url, timeout=30) as response:
            data = response.read()
    except (OSError, HTTPException) as error:
        raise SkytileError(
            f"cannot download the COCO weights from {url} ({error}); fetch that file another way "
            "and pass --weights FILE, or train from scratch with --weights none"
        ) from error
    tensors = _tensors_in(data, url)
    cache.write(name, data)
    return tensors


def _tensors_in(data: bytes, url: str) -> dict[str, Tensor]:
    try:
        if data[8:9] == b"{":  # safetensors starts with a length of 8 bytes, and then JSON
            return safetensors.torch.load(data)
        with torch.serialization.safe_globals(_numpy_scalars()):
            saved = torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
        return {name: value.detach() for name, value in saved.get("model", saved).items()}
    except Exception as error:  # what a file that is no pickle raises depends on its first bytes
        raise SkytileError(
            f"{url} is not a file of YOLOX weights, or holds code as well, which is never run; "
            "use a .safetensors file, or a .pth file of tensors alone"
        ) from error


def _numpy_scalars() -> list[Any]:
    """YOLOX's trainer saves its best AP as one. Numeric types only, as they hold no objects."""
    scalar = np.float64(0).__reduce__()[0]
    numbers = [type(np.dtype(code)) for code in "?" + np.typecodes["AllInteger"] + "efd"]
    return [scalar, (scalar, "numpy.core.multiarray.scalar"), np.dtype, *numbers]  # NumPy 2 and 1
