"""From the names in label files to a dataset's class ids."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

import numpy as np

from skytile.core.arrays import Ints
from skytile.geometry.objects import Labels, Objects
from skytile.recipe import Recipe

_DROPPED = -2


def _new_name(name: str, recipe: Recipe) -> str | None:
    renamed = recipe.rename.get(name, name)
    return None if name in recipe.drop_class or renamed in recipe.drop_class else renamed


def class_names(class_lists: Iterable[Sequence[str]], recipe: Recipe) -> list[str]:
    """As the recipe renames and drops them."""
    names = dict.fromkeys(_new_name(name, recipe) for names in class_lists for name in names)
    return [name for name in names if name is not None]


def extend_classes(
    known: Sequence[str], names: Sequence[str], vacated: Collection[str] = ()
) -> tuple[str, ...]:
    """New names go last, so that an id, once given, never changes. But a number only stands in for
    a name: once it is `vacated`, a new name takes its place."""
    taken = set(known)
    new = [name for name in names if name not in taken]
    if all(name.isdecimal() for name in new):
        new.sort(key=int)
    rest = iter(new)
    classes = [next(rest, name) if name in vacated else name for name in known] + list(rest)
    while classes and classes[-1] in vacated:
        classes.pop()
    return tuple(classes)


class ClassMap:
    def __init__(self, classes: Sequence[str], recipe: Recipe) -> None:
        self._ids = {name: position for position, name in enumerate(classes)}
        self._recipe = recipe
        self._tables: dict[tuple[str, ...], Ints] = {}

    def ids_of(self, names: tuple[str, ...]) -> Ints:
        """For each name of a class list, its id in the dataset; negative if it is dropped."""
        if names not in self._tables:
            renamed = (_new_name(name, self._recipe) for name in names)
            ids = [_DROPPED if name is None else self._ids[name] for name in renamed]
            # The last entry keeps an ignore region's -1.
            self._tables[names] = np.array([*ids, -1])
        return self._tables[names]

    def apply(self, labels: Labels | None) -> Objects:
        """The objects with the dataset's ids, less those of dropped classes."""
        if labels is None:
            return Objects.of()
        category = self.ids_of(labels.names)[labels.objects.category]
        objects = replace(labels.objects, category=category)
        return objects[category != _DROPPED] if self._recipe.drop_class else objects
