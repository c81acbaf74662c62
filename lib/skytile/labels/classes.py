"""Chooses an image's class list, and names its objects from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from skytile.core.errors import BadFileError
from skytile.labels import paths
from skytile.labels.pairing import Pairing
from skytile.labels.paths import Place
from skytile.labels.records import ParsedFile, RawLabels


@dataclass(frozen=True, slots=True)
class ClassList:
    path: str
    names: tuple[str, ...] = ()
    problem: str | None = None  # matters only to labels that give classes by number


def nearest_class_list(
    pairing: Pairing, place: Place, files: Sequence[ParsedFile]
) -> ClassList | None:
    def nearness(file: ParsedFile) -> tuple[int, bool, int]:
        """The deepest is nearest, and among those, the one in the image's own split."""
        scope = pairing.scope(file.path)
        return len(paths.without_splits(scope)), scope == place[: len(scope)], len(scope)

    lists = [f for f in files if f.classes or (f.problem and paths.may_list_classes(f.path))]
    if not lists:
        return None
    best = max(map(nearness, lists))
    nearest = [file for file in lists if nearness(file) == best]
    longest = max(nearest, key=lambda file: len(file.classes or ()))
    names = longest.classes or ()
    for file in nearest:
        if file.classes is None:
            return ClassList(file.path, problem=file.problem)
        if file.classes != names[: len(file.classes)]:
            problem = f"{file.path} and {longest.path} list different classes; remove the wrong one"
            return ClassList(file.path, problem=problem)
    return ClassList(longest.path, names)


def with_class_list(raw: RawLabels, classes: ClassList | None) -> RawLabels:
    if classes is None or raw.listed:
        return raw
    if not raw.numbered:
        if not set(classes.names).issuperset(raw.names):
            return raw
        ids = [classes.names.index(name) for name in raw.names]
    elif classes.problem:
        raise BadFileError(classes.problem)
    else:
        ids = [int(name) - raw.first_class for name in raw.names]
    # The last is for -1, which stands for every class.
    category = np.array([*ids, -1])[raw.objects.category]
    count, first = len(classes.names), raw.first_class
    if max(ids, default=0) >= count and (beyond := np.flatnonzero(category >= count)).size:
        raise raw.error(
            beyond[0],
            f"class {category[beyond[0]] + first} is not in {classes.path}, which names classes "
            f"{first} to {count - 1 + first}; correct the row or add the name",
        )
    objects = replace(raw.objects, category=category)
    return replace(raw, objects=objects, names=classes.names, numbered=False)
