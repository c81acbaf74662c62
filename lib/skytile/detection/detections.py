"""What a detector found in one image, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from skytile.core.arrays import Bools, Floats, Ints
from skytile.detection.boxes import corners_of
from skytile.geometry.objects import area

_NUMBERS = pa.list_(pa.float64())
# One image's detections as a cell of a table. Boxes and corners are flat.
CELL = pa.struct(
    {"xyxy": _NUMBERS, "score": _NUMBERS, "class": pa.list_(pa.string()), "corners": _NUMBERS}
)


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    xyxy: Floats  # (n, 4) in the image's pixels
    score: Floats  # (n,)
    category: Ints  # (n,)
    names: tuple[str, ...] = ()  # which `category` indexes, unless it holds a dataset's class ids
    corners: Floats | None = None  # (n, 8) of oriented boxes

    @classmethod
    def of(
        cls,
        xyxy: ArrayLike = (),
        score: ArrayLike = 1,
        category: ArrayLike = 0,
        names: Sequence[str] = (),
        corners: ArrayLike | None = None,
    ) -> Self:
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        scores = np.full(len(boxes), np.asarray(score, np.float64))
        categories = np.full(len(boxes), np.asarray(category, np.int64))
        points = None if corners is None else np.asarray(corners, np.float64).reshape(-1, 8)
        return cls(boxes, scores, categories, tuple(names), points)

    @classmethod
    def named(
        cls,
        xyxy: ArrayLike,
        score: ArrayLike,
        classes: Sequence[str],
        corners: ArrayLike | None = None,
    ) -> Self:
        ids = {name: k for k, name in enumerate(sorted(set(classes)))}
        return cls.of(xyxy, score, [ids[name] for name in classes], list(ids), corners)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        parts = [part for part in parts if len(part)] or [cls.of()]
        xyxy = np.concatenate([part.xyxy for part in parts])
        score = np.concatenate([part.score for part in parts])
        corners = None
        if any(part.corners is not None for part in parts):
            corners = np.concatenate([part.outlines for part in parts])
        if len({part.names for part in parts}) > 1:
            return cls.named(xyxy, score, [name for p in parts for name in p.classes], corners)
        category = np.concatenate([part.category for part in parts])
        return cls(xyxy, score, category, parts[0].names, corners)

    @classmethod
    def from_cell(cls, cell: dict[str, Any]) -> Self:
        return cls.named(cell["xyxy"], cell["score"], cell["class"], cell["corners"])

    def to_cell(self) -> dict[str, Any]:
        return {
            "xyxy": self.xyxy.ravel().tolist(),
            "score": self.score.tolist(),
            "class": self.classes,
            "corners": None if self.corners is None else self.corners.ravel().tolist(),
        }

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Bools | Ints) -> "Detections":
        corners = None if self.corners is None else self.corners[rows]
        return Detections(
            self.xyxy[rows], self.score[rows], self.category[rows], self.names, corners
        )

    @property
    def classes(self) -> list[str]:
        return [self.names[k] for k in self.category.tolist()]

    @property
    def outlines(self) -> Floats:
        """(n, 8) corners, whether or not the boxes are oriented."""
        return corners_of(self.xyxy) if self.corners is None else self.corners

    def among(self, classes: Sequence[str]) -> "Detections":
        """Those of these classes, with categories that index them."""
        ids = np.array([classes.index(name) if name in classes else -1 for name in self.names])
        renamed = replace(self, category=ids.astype(np.int64)[self.category], names=tuple(classes))
        return renamed[renamed.category >= 0]

    def moved(self, factor: ArrayLike = (1, 1), shift: ArrayLike = (0, 0)) -> "Detections":
        """Scaled and then shifted, each by an x and a y, or by such a pair for every box."""

        def move(points: Floats) -> Floats:
            pairs = points.shape[1] // 2
            return np.asarray(points * np.tile(factor, pairs) + np.tile(shift, pairs))

        corners = None if self.corners is None else move(self.corners)
        return replace(self, xyxy=move(self.xyxy), corners=corners)

    def within(self, size: tuple[int, int]) -> "Detections":
        """Clipped to an image, less what lies outside it. Oriented boxes stay rectangles."""
        clipped = replace(self, xyxy=self.xyxy.clip(0, size * 2))
        return clipped[(area(clipped.xyxy) > 0) & (clipped.xyxy[:, 2] > clipped.xyxy[:, 0])]
