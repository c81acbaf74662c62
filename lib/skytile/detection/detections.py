"""What a network found in one image, as columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from skytile.core.arrays import Bools, Floats, Ints


@dataclass(frozen=True, slots=True, eq=False)
class Detections:
    xyxy: Floats  # (n, 4) in the image's pixels
    score: Floats  # (n,)
    category: Ints  # (n,)

    @classmethod
    def of(cls, xyxy: ArrayLike = (), score: ArrayLike = 1, category: ArrayLike = 0) -> Self:
        boxes = np.asarray(xyxy, np.float64).reshape(-1, 4)
        scores, categories = np.asarray(score, np.float64), np.asarray(category, np.int64)
        return cls(boxes, np.full(len(boxes), scores), np.full(len(boxes), categories))

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> Self:
        columns = zip(*((part.xyxy, part.score, part.category) for part in parts), strict=True)
        return cls.of(*map(np.concatenate, columns))

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: Bools | Ints) -> "Detections":
        return Detections(self.xyxy[rows], self.score[rows], self.category[rows])
