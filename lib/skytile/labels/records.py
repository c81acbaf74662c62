"""What every format hands back, so that the rest of the layer knows none of them."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar, TypeVarTuple

from skytile.core.arrays import Floats
from skytile.core.errors import BadFileError
from skytile.geometry.objects import Objects
from skytile.labels.label_file import LabelFile
from skytile.labels.limits import MAX_OBJECTS
from skytile.labels.yolo_rows import Evidence
from skytile.sources.header import Header

UNNAMED_CLASS = "object"
UNUSABLE_OUTLINES = "outlines that could not be used, whose boxes were kept"
OUTSIDE = "boxes outside the image discarded"
LINES = "lines and other shapes that are not read"
KEYPOINTS = "keypoints of other objects passed over"
EXPORT = "export the labels as COCO, YOLO, Pascal VOC or a CSV table"

_IGNORE_CLASS = re.compile(r"_*ignored?(?:[-_ ]?regions?)?_*", re.IGNORECASE)

_Name = TypeVar("_Name", str, int)
_Arguments = TypeVarTuple("_Arguments")


class UnclearFileError(BadFileError):
    """The file may hold this image's labels. It stops the image unless another file gives them."""


class ImageEntry(Protocol):
    """What one file says about one image. It is small and picklable, and parsed on a worker."""

    def parse(self, header: Header) -> "RawLabels | None":
        """The objects in pixels, or None if the file turns out not to cover this image."""


@dataclass(frozen=True, slots=True, eq=False)
class RawLabels:
    """Objects as a file gives them, before they are checked against the image."""

    path: str
    objects: Objects
    names: tuple[str, ...]  # what `objects.category` indexes
    positions: Sequence[int] = ()  # of each object in the file, from 1
    unit: str = "line"  # what `positions` counts
    numbered: bool = False  # `names` are positions in a class list
    first_class: int = 0  # the number of that list's first name
    listed: bool = False  # `names` are the format's own class list
    size: tuple[float, float] | None = None  # of the image, if the file states it
    notes: Mapping[str, int] = field(default_factory=dict)
    lost: Mapping[str, int] = field(default_factory=dict)  # labels that gave no object
    reviewed: Floats | None = None  # as in `Labels`

    def parse(self, header: Header) -> "RawLabels":
        return self

    def error(self, row: int, message: str) -> BadFileError:
        return error_at(self.path, self.unit, self.positions[row], message)


@dataclass(frozen=True, slots=True)
class DeferredError:
    """An entry that holds an error back, since `--label-format` may choose another file."""

    error: BadFileError

    def parse(self, header: Header) -> None:
        raise self.error


def deferring(make: Callable[[*_Arguments], ImageEntry], *arguments: *_Arguments) -> ImageEntry:
    """A fault in one image's labels sets aside that image, and not the whole file's."""
    try:
        return make(*arguments)
    except BadFileError as error:
        return DeferredError(error)


@dataclass(frozen=True, slots=True)
class Tracks:
    """Labels by frame number, for a video or for a folder of its frames."""

    frames: Mapping[int, ImageEntry]
    first: int | None  # the number of the video's first frame, if the format settles it
    video: str | None = None  # its name, if the file gives it


@dataclass(frozen=True, slots=True, eq=False)
class ParsedFile:
    """What one file says."""

    path: str
    format: str = ""
    entries: Mapping[str, ImageEntry] = field(default_factory=dict)  # by image name, as written
    entry: ImageEntry | None = None  # for whichever image the file is named after
    mapped: ImageEntry | None = None  # for every image, each of which finds its own part
    tracks: Tracks | None = None
    given_splits: Mapping[str, str] = field(default_factory=dict)  # by a name in `entries`
    # A map layer with no classes, as it reads if it is one of several that are a class each
    as_one_class: "ParsedFile | None" = None
    classes: tuple[str, ...] | None = None
    keypoints: bool = False  # the YOLO rows in its scope end in keypoints
    members: Sequence[str] = ()  # the images of a split list
    splits: Mapping[str, Sequence[str]] = field(default_factory=dict)  # folders and split lists
    problem: str | None = None
    remarks: Sequence[str] = ()  # each reads after the file's name
    unused: Sequence[str] = ()  # likewise, about labels that no image will get
    features: int = 0  # in `mapped`, if they are surely labels
    evidence: Evidence = field(default_factory=dict)

    @property
    def depends_on_images(self) -> bool:
        """Whether what it says of an image can change when other images come or go."""
        return bool(self.entries or self.entry or self.tracks or self.members or self.splits)


# From a format that knows the file, and knows that it holds something else.
NOT_LABELS = ParsedFile("")


@dataclass(frozen=True, slots=True)
class Format:
    """Each module in `formats` has one, called FORMAT. A plug-in's entry point is one too."""

    suffixes: tuple[str, ...]
    read: Callable[[LabelFile], ParsedFile | None]  # None: not this format. May raise BadFileError.
    last_resort: bool = False  # tried after the others


def error_at(path: str, unit: str, position: int, message: str) -> BadFileError:
    where = f"{path}:{position}" if unit == "line" else f"{path}, {unit} {position}"
    return BadFileError(f"{where}: {message}")


def check_object_count(path: str, count: int) -> None:
    if count > MAX_OBJECTS:
        raise BadFileError(
            f"{path}: gives one image {count:,} objects, and the limit is {MAX_OBJECTS:,}; "
            "divide the image"
        )


def index_names(given: Sequence[_Name]) -> tuple[tuple[_Name, ...], list[int]]:
    """The distinct names in order, and the position of each given one among them."""
    names = tuple(sorted(set(given)))
    position = {name: index for index, name in enumerate(names)}
    return names, [position[name] for name in given]


def is_ignore_class(name: str) -> bool:
    return bool(_IGNORE_CLASS.fullmatch(name.strip()))


def are_ids(names: Sequence[str]) -> bool:
    """Whether classes are given by number, for a class list to name."""
    return bool(names) and all(name.isdecimal() and len(name) < 10 for name in names)
