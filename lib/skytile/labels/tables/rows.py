"""One image's rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from skytile.geometry.objects import Objects
from skytile.labels.label_file import quoted
from skytile.labels.records import UNNAMED_CLASS, RawLabels, are_ids, check_object_count, error_at
from skytile.labels.shapes import ObjectList, is_ring
from skytile.labels.tables.boxes import BoxMode, corners_of
from skytile.labels.tables.cells import cell, is_blank, is_true, number, points, shape
from skytile.labels.tables.columns import Columns
from skytile.sources.header import Header

Row = tuple[int, Sequence[str]]  # its number in the file, and its cells


@dataclass(frozen=True, slots=True, eq=False)
class Table:
    """What holds for every row."""

    path: str
    unit: str
    columns: Columns
    mode: BoxMode
    fractions: bool  # of the image, rather than pixels
    decimal_mark: str | None
    names: tuple[str, ...]
    index: dict[str, int]


@dataclass(frozen=True, slots=True)
class Rows:
    table: Table
    rows: list[Row]

    def parse(self, header: Header) -> RawLabels:
        table = self.table
        check_object_count(table.path, len(self.rows))
        shapes = ObjectList()
        category: list[int] = []
        positions: list[int] = []
        for position, cells in self.rows:
            label = cell(cells, table.columns.label)
            if is_blank(label) and not has_geometry(cells, table.columns):
                continue  # It only lists its image.
            try:
                count = self._add(shapes, cells, header)
                if not (name := class_of(cells, table.columns)):
                    raise ValueError("has no class; give it one")
            except ValueError as error:
                raise error_at(table.path, table.unit, position, str(error)) from None
            category += [table.index[name]] * count
            positions += [position] * count
        objects = shapes.objects(category)
        return RawLabels(
            table.path,
            objects,
            table.names,
            positions,
            table.unit,
            numbered=are_ids(table.names),
            size=self._size(objects),
        )

    def _add(self, shapes: ObjectList, cells: Sequence[str], header: Header) -> int:
        """Return how many objects the row holds: one, unless it is a multipoint."""
        table, columns = self.table, self.table.columns
        if len(cells) != columns.count:
            raise ValueError(
                f"has {len(cells)} fields, and should have {columns.count}; "
                "put quotes around any value that holds a separator"
            )
        given = [cell(cells, index) for index in columns.geometry]
        if all(map(is_blank, given)):
            raise ValueError("has a class but no box; for an image with no objects, give neither")
        if len(given) == 1:
            marked = points(given[0])
            parts = marked or shape(given[0])
        else:
            marked = []
            parts = [[number(text, table.decimal_mark) for text in given]]
        if table.fractions:
            parts = [[v * header.size[i % 2] for i, v in enumerate(part)] for part in parts]
        add = partial(
            shapes.add,
            ignored=is_true(cell(cells, columns.crowd)),
            difficult=is_true(cell(cells, columns.difficult)),
        )
        if marked or (
            len(parts) == 1 and len(parts[0]) == 2 and columns.kind in ("point", "shape")
        ):
            for point in parts:
                add(point=point)
            return len(parts)
        if columns.kind == "quad":
            add(corners=parts[0])
        elif len(parts) == 1 and len(parts[0]) == 4:
            add(corners_of(parts[0], table.mode))
        elif parts and all(map(is_ring, parts)):
            add(outline=parts)
        else:
            raise ValueError(f"{quoted(given[0])} is no box, polygon or point; correct it")
        return 1

    def _size(self, objects: Objects) -> tuple[float, float] | None:
        """`width` and `height` are the image's when they are alike in every row, and no box's."""
        columns = self.table.columns
        sizes = {(cell(row, columns.width), cell(row, columns.height)) for _, row in self.rows}
        try:
            ((width, height),) = ([number(v, self.table.decimal_mark) for v in s] for s in sizes)
        except ValueError:
            return None
        start, end = np.hsplit(objects.xyxy, 2)
        of_boxes = len(objects) and np.allclose(end, np.add(start, (width, height)), atol=1)
        return None if of_boxes else (width, height)


def has_geometry(cells: Sequence[str], columns: Columns) -> bool:
    return not all(is_blank(cell(cells, index)) for index in columns.geometry)


def class_of(cells: Sequence[str], columns: Columns) -> str:
    if columns.label is None:
        return UNNAMED_CLASS
    name = cell(cells, columns.label)
    return name[:-2] if name.endswith(".0") and name[:-2].isdecimal() else name
