"""An ONNX file, run by onnxruntime. It needs no torch."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import onnxruntime
from PIL import Image

from skytile.core.arrays import Bytes
from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.detection.detections import Detections
from skytile.detection.models.onnx_layouts import COARSEST_STRIDE, Layout, input_size, layout_of
from skytile.detection.models.protocol import Loaded, Model, Placement, by_size
from skytile.recipe import Recipe
from skytile.storage import Store

_CUDA, _CPU = "CUDAExecutionProvider", "CPUExecutionProvider"
_GREY = 114  # what both families are trained to see as padding
_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def open_onnx(store: Store, path: str, classes: Sequence[str] | None) -> Model:
    data, url = store.read(path), store.url_of(path)
    try:
        network = _Network(data, [_CPU], optimised=False)
        metadata = network.session.get_modelmeta().custom_metadata_map
        size = network.size or input_size(metadata)
        layout = layout_of(metadata, partial(network.probe, size), size, classes)
    except UsageError:
        raise
    except Exception as error:  # onnxruntime's errors share no base
        raise SkytileError(
            f"{url} is not an Ultralytics or YOLOX detector in one ONNX file ({error}); "
            "any other model can be run from a function, as FILE.py:NAME"
        ) from error
    return Model(partial(_load, data, layout), digest(data), layout.names, Recipe(tile=size))


def _load(data: bytes, layout: Layout, place: Placement) -> Loaded:
    has_cuda = place.device != "cpu" and _CUDA in onnxruntime.get_available_providers()
    network = _Network(data, [_CUDA, _CPU] if has_cuda else [_CPU])
    on_gpu = _CUDA in network.session.get_providers()
    if place.device == "cuda" and not on_gpu:
        raise UsageError(
            "onnxruntime finds no GPU; install onnxruntime-gpu in its place, or use --device cpu"
        )
    detector = by_size(partial(network.detect, layout, place.min_score))
    # A thread for each window is a quarter faster than all cores on one. On a GPU, a second
    # thread prepares a batch while the first waits.
    return Loaded(detector, on_gpu, callers=2 if on_gpu else place.cores)


class _Network:
    def __init__(self, data: bytes, providers: list[str], optimised: bool = True) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 4
        if not optimised:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.session = onnxruntime.InferenceSession(data, options, providers)
        first, *others = self.session.get_inputs()
        sides = [side if isinstance(side, int) else None for side in first.shape]
        if others or first.type not in _TYPES or len(sides) != 4 or sides[1] not in (3, None):
            raise ValueError(f"its input is {first.type} of {first.shape}")
        self._name, self._type = first.name, _TYPES[first.type]
        self._outputs = [self.session.get_outputs()[0].name]  # any other holds masks
        self._batch, _, height, width = sides
        self.size = (width, height) if width and height else None  # None takes any

    def probe(self, size: tuple[int, int]) -> Any:
        """What it gives for one grey image."""
        return self._run(np.full((self._batch or 1, 3, *size[::-1]), _GREY, self._type))[0]

    def detect(self, layout: Layout, min_score: float, images: Sequence[Bytes]) -> list[Detections]:
        """All have one size. Each is letterboxed, as its family does it."""
        given = np.array(images[0].shape[1::-1])
        canvas = np.array(self.size or given + -given % COARSEST_STRIDE)
        ratio = (canvas / given).min() if self.size else 1
        width, height = np.rint(given * ratio).astype(int).clip(1).tolist()
        left, top = corner = (canvas - (width, height)) // 2 * layout.centred
        found = []
        for start in range(0, len(images), step := self._batch or len(images)):
            some = images[start : start + step]
            batch = np.full((step, 3, *canvas[::-1]), _GREY, np.uint8)
            for slot, image in zip(batch, some, strict=False):
                if ratio != 1:
                    image = _resized(image, (width, height))
                slot[:, top : top + height, left : left + width] = image.transpose(2, 0, 1)
            for output in self._run(layout.network_input(batch, self._type))[: len(some)]:
                each = layout.detections(output, (int(canvas[0]), int(canvas[1])), min_score)
                found.append(each.moved((1 / ratio, 1 / ratio), -corner / ratio))
        return found

    def _run(self, batch: Any) -> Any:
        return self.session.run(self._outputs, {self._name: batch})[0].astype("f4", copy=False)


def _resized(image: Bytes, size: tuple[int, int]) -> Bytes:
    """Bilinear with no smoothing, as by the OpenCV that both families are trained with."""
    picture, bilinear = Image.fromarray(image), Image.Resampling.BILINEAR
    if size[0] >= picture.width:
        return np.asarray(picture.resize(size, bilinear))
    steps = (picture.width / size[0], 0, 0, 0, picture.height / size[1], 0)
    return np.asarray(picture.transform(size, Image.Transform.AFFINE, steps, bilinear))
