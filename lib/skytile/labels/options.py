"""The settings that decide what label files mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from skytile.core.errors import BadFileError
from skytile.core.label_settings import ColumnRoles, Length, column_roles, point_sizes
from skytile.recipe import Recipe
from skytile.sources.gsd import gsd_of, resize_factor
from skytile.sources.header import Header


@dataclass(frozen=True, slots=True)
class ReadOptions:
    hint: str | None = None  # --label-format
    columns: ColumnRoles = field(default_factory=ColumnRoles)
    point_sizes: Mapping[str, Length] = field(default_factory=lambda: point_sizes(""))
    gsd: float | None = None
    source_gsd: float | None = None

    @classmethod
    def of(cls, recipe: Recipe) -> Self:
        sizes = point_sizes(recipe.point_size)
        # A class may be named as the files have it, or as --rename leaves it.
        renamed = {old: sizes[new] for old, new in recipe.rename.items() if new in sizes}
        return cls(
            recipe.label_format,
            column_roles(recipe.columns),
            renamed | sizes,
            recipe.gsd,
            recipe.source_gsd,
        )

    @property
    def names_images(self) -> bool:
        return "image" in (*self.columns.by_position, *self.columns.by_heading)

    def point_size_px(self, name: str, header: Header) -> float:
        """In the source's own pixels."""
        size = self.point_sizes.get(name, self.point_sizes[""])
        if not size.on_ground:
            return size.value / resize_factor(header, self.gsd)
        if (gsd := gsd_of(header)) is None:
            raise BadFileError(
                "its points need a --point-size in pixels, as the image states no ground "
                "resolution; or give that with --source-gsd"
            )
        return size.value / gsd


DEFAULTS = ReadOptions()
