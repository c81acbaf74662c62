"""The splits that lists and data.yaml give."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from skytile.labels import paths
from skytile.labels.pairing import Pairing
from skytile.labels.paths import Place
from skytile.labels.records import ParsedFile

# An image in several splits is held out, as VOC's trainval.txt needs.
_PRECEDENCE = ("val", "test", "train")


def first_split(splits: Iterable[str | None]) -> str | None:
    return min(filter(None, splits), key=_PRECEDENCE.index, default=None)


def listed_splits(
    pairing: Pairing, shared: Mapping[str, ParsedFile], members: Callable[[str], Iterable[str]]
) -> dict[str, str]:
    """Each listed image's split. `members` gives the images that a list names."""
    groups: dict[Place, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    lists = [path for path, file in shared.items() if file.members]
    for path in lists:
        if split := paths.split_of_file(path, plain=True):
            groups[pairing.scope(path)][split].update(members(path))
    for path, file in shared.items():
        for split, targets in file.splits.items():
            scope = pairing.scope(path)
            group = groups[scope][split]
            for parts in map(paths.parts_of, targets):
                for each in lists:
                    if pairing.scope(each) == scope and (paths.name_of(each),) == parts[-1:]:
                        group.update(members(each))
                group.update(_images_in(pairing, path, parts))

    splits: dict[str, str] = {}
    for _, by_split in sorted(groups.items()):
        # CVAT lists everything in train.txt, and a data.yaml may give one folder for every split.
        held_out = [s for s in ("val", "test") if by_split[s] and by_split[s] != by_split["train"]]
        if held_out:
            for split in ("train", *reversed(held_out)):
                splits.update(dict.fromkeys(by_split[split], split))
    return splits


def _images_in(pairing: Pairing, file: str, target: Place) -> list[str]:
    """The images in a folder, which may be given by its path on the machine that wrote `file`."""
    home = paths.parts_of(paths.folder_of(file))
    folders = {each: paths.parts_of(each) for each in pairing.folders_under(pairing.scope(file))}
    for start in range(len(target)):
        prefix = home + target[start:]
        if found := [each for each, parts in folders.items() if parts[: len(prefix)] == prefix]:
            return [image for folder in found for image in pairing.images[folder]]
    return []
