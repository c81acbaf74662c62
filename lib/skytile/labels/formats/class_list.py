"""Class lists: classes.txt, *.names, Roboflow's _darknet.labels and Label Studio's notes.json."""

import re
from collections.abc import Mapping

import msgspec

from skytile.labels import paths
from skytile.labels.label_file import LabelFile, quoted
from skytile.labels.limits import MAX_CLASSES
from skytile.labels.records import Format, ParsedFile
from skytile.labels.sniffing import starts_with_box

_NUMBERED = re.compile(r"(\d{1,9})\s*[\s:,;=]\s*(\S.*)")


class _Category(msgspec.Struct):
    id: int
    name: str


def in_order(file: LabelFile, names: Mapping[int, str]) -> tuple[str, ...]:
    """A list from names by number. A number with no name is its own name."""
    for number in names:
        if not 0 <= number < MAX_CLASSES:
            raise file.error(None, f"has class {number}; number them from 0 to {MAX_CLASSES - 1}")
    return tuple(names.get(number) or str(number) for number in range(max(names, default=-1) + 1))


def read(file: LabelFile) -> ParsedFile | None:
    if file.own:
        return None
    if paths.name_of(file.path) == "notes.json" and file.json.keys() <= {"categories", "info"}:
        names = {each.id: each.name for each in file.member("categories", list[_Category], [])}
    elif paths.is_class_list(file.path) and not starts_with_box(file):
        names = _by_number(file)
    else:
        return None
    remarks = () if names else ["names no classes"]
    return ParsedFile(file.path, classes=in_order(file, names), remarks=remarks)


def _by_number(file: LabelFile) -> dict[int, str]:
    lines = list(file.rows.values())
    if len(lines) == 1 and re.search("[,;]", lines[0]) and not _NUMBERED.fullmatch(lines[0]):
        raise file.error(1, f"{quoted(lines[0])} looks like several names; give each its own line")
    numbered = [match for line in lines if (match := _NUMBERED.fullmatch(line))]
    names = {int(match[1]): match[2] for match in numbered}
    if len(lines) > 1 and list(names) == list(range(1, len(lines) + 1)):
        raise file.error(
            1,
            "numbers its classes from 1, and labels may count from 0 or 1; "
            "remove the numbers if they count from 0, or else add the line `0 unused`",
        )
    # "0 car" is a number and a name; "2 wheeler" is a name.
    return names if 0 in names and len(names) == len(lines) else dict(enumerate(lines))


FORMAT = Format((".txt", ".names", ".labels", ".json"), read)
