"""What the inputs and outputs of Ultralytics' and YOLOX's exports mean."""

import ast
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np

from skytile.core.arrays import Bytes, Floats
from skytile.core.errors import UsageError
from skytile.detection.boxes import around
from skytile.detection.detections import Detections
from skytile.detection.models.protocol import class_names
from skytile.detection.suppression import suppressed

_STRIDES = (8, 16, 32)
COARSEST_STRIDE = 64  # of the models with a fourth level
_ULTRALYTICS_IOU = 0.7
_TASKS_WITH_BOXES = ("detect", "obb", "segment", "pose")


@dataclass(frozen=True, slots=True)
class Ultralytics:
    """Raw, its output is a column for each anchor: centre, sides, class scores, and any extras.

    End to end, it is a row for each object: box, score, class, and any extras.
    """

    names: tuple[str, ...]
    end_to_end: bool
    oriented: bool  # the last extra is the angle
    centred: ClassVar[bool] = True  # in its padding

    def network_input(self, rgb: Bytes, dtype: Any) -> Any:
        return np.divide(rgb, 255, dtype=dtype)

    def detections(self, output: Any, size: tuple[int, int], min_score: float) -> Detections:
        if self.end_to_end:
            rows = output[output[:, 4] >= min_score]
            score, category = rows[:, 4], rows[:, 5]
        else:
            columns = slice(4, 4 + len(self.names))
            rows = output[:, output[columns].max(0) >= min_score].T
            score, category = rows[:, columns].max(1), rows[:, columns].argmax(1)
        if self.oriented:
            corners = _corners(rows[:, :4], rows[:, -1])
            found = Detections.of(around(corners), score, category, self.names, corners)
        else:
            xyxy = rows[:, :4] if self.end_to_end else _from_centres(rows[:, :2], rows[:, 2:4])
            found = Detections.of(xyxy, score, category, self.names)
        if self.end_to_end:
            return found
        return suppressed(found, _ULTRALYTICS_IOU, fast=self.oriented)


@dataclass(frozen=True, slots=True)
class Yolox:
    """Its output is a row for each anchor: centre, sides, objectness and class scores."""

    names: tuple[str, ...]
    decoded: bool  # boxes are in pixels already, and not relative to their cells
    centred: ClassVar[bool] = False

    def network_input(self, rgb: Bytes, dtype: Any) -> Any:
        return rgb[:, ::-1].astype(dtype)

    def detections(self, output: Any, size: tuple[int, int], min_score: float) -> Detections:
        score = output[:, 4] * output[:, 5:].max(1)
        chosen = score >= min_score
        centres, sides = output[chosen, :2], output[chosen, 2:4]
        if not self.decoded:
            cells = _cells(size)[chosen]
            centres = (centres + cells[:, :2]) * cells[:, 2:]
            sides = np.exp(sides.clip(max=10)) * cells[:, 2:]
        category = output[chosen, 5:].argmax(1)
        xyxy = _from_centres(centres, sides)
        return suppressed(Detections.of(xyxy, score[chosen], category, self.names))


Layout = Ultralytics | Yolox


def input_size(metadata: Mapping[str, str]) -> tuple[int, int]:
    height, width = ast.literal_eval(metadata.get("imgsz", "[640, 640]"))
    return width, height


def layout_of(
    metadata: Mapping[str, str],
    probe: Callable[[], Any],
    size: tuple[int, int],
    classes: Sequence[str] | None,
) -> Layout:
    """Ultralytics' files describe themselves. Any other is known by its output for one image."""
    if "task" in metadata and "names" in metadata:
        return _stated_layout(metadata, classes)
    output, cells = probe(), _cells(size)
    if output.ndim != 2 or len(cells) not in output.shape or min(output.shape) < 5:
        raise ValueError(f"its output for one image has the shape {output.shape}")
    is_yolox = len(output) == len(cells)
    count = output.shape[1] - 5 if is_yolox else len(output) - 4
    if not classes:
        raise UsageError(f"the ONNX file does not name its {count} classes; give them in --classes")
    names = class_names([""] * count, classes)
    if not is_yolox:
        return Ultralytics(names, end_to_end=False, oriented=False)
    # On a plain image, neighbouring cells give one offset, which decodes to centres a stride apart.
    return Yolox(names, decoded=bool(np.median(np.diff(output[:, 0])) > _STRIDES[0] / 2))


def _stated_layout(metadata: Mapping[str, str], classes: Sequence[str] | None) -> Ultralytics:
    task = metadata["task"]
    if task not in _TASKS_WITH_BOXES:
        raise ValueError(f"its task is {task}")
    if "DETR" in metadata.get("head", "") + metadata.get("description", "").upper():
        raise ValueError("it is an RT-DETR")
    stated = ast.literal_eval(metadata["names"])
    names = class_names([str(stated[k]) for k in range(len(stated))], classes)
    end_to_end = metadata.get("end2end") == "True" or "'nms': True" in metadata.get("args", "")
    return Ultralytics(names, end_to_end, oriented=task == "obb")


@cache
def _cells(size: tuple[int, int]) -> Floats:
    """(anchors, 3) column, row and stride, the finest grid first."""
    grids = []
    for stride in _STRIDES:
        row, column = np.indices((size[1] // stride, size[0] // stride)).reshape(2, -1)
        grids.append(np.column_stack([column, row, np.full(len(row), stride)]))
    return np.vstack(grids, dtype=np.float64)


def _from_centres(centres: Floats, sides: Floats) -> Floats:
    return np.hstack([centres - sides / 2, centres + sides / 2])


def _corners(cxcywh: Floats, angle: Floats) -> Floats:
    x, y, width, height = cxcywh.T[..., None].astype(np.float64)
    upright = width * [-0.5, 0.5, 0.5, -0.5] + 1j * height * [-0.5, -0.5, 0.5, 0.5]
    return np.asarray(x + 1j * y + upright * np.exp(1j * angle[:, None])).view(np.float64)
