"""What the names of folders and files say, by the field's conventions."""

import re
import unicodedata
from functools import lru_cache
from urllib.parse import unquote

# The parts of a folder's path that tell one set of images from another.
Place = tuple[str, ...]

_SPLIT = re.compile(r"(?:visdrone\d*-det-)?(train|val|test)(?:ing|id|idation)?(?:20\d\d)?(?:-dev)?")
_IMAGE_FOLDER = re.compile(r"images|jpegimages|obj_[a-z]+_data")
_IMAGE_WORD = re.compile(r"(?:jpeg|png)?images?|imgs?|photos")
_LABEL_WORD = re.compile(
    r"label(?:s|txt|me)?|annotations?|anno?s?|annots?|instances|b?box(?:es)?|gt|groundtruth|coco"
)
_FORMAT_WORD = re.compile(r"yolo(?:v\d+)?|voc|pascal|dota|obb|(?:geo)?jsons?|xmls?|txts?|csvs?")
_LIST_WORD = re.compile(r"list|set|(?:auto)?split|files|data")
_CLASS_LIST = re.compile(
    r"(?:.*[-_. ])?class(?:es|[-_ ]?(?:names|list))\.txt"
    r"|(?:labels?|names|categories|label[-_]?list)\.txt|.*\.(?:names|labels)"
)
_DOCUMENT = re.compile(
    r"readme|(?:licen[cs]e|copying|changelog|requirements)[^\d_]*$|notes?\.txt|gcp"
)
_BOUNDARY = re.compile(
    r"bound(?:s|ary)|aoi|(?:study|survey).?area|flight.?plan|extent|(?<!e)(?<!trans)mission"
)
_SURVEY_RECORD = re.compile(
    r"gcp|(?:control|check|way|tie).?points?|camera|shots?\b|photo|image|position|launch|take.?off"
)
_LOG = re.compile(
    r"(?<![a-z])(?:(?:flight)?(?:logs?|records?)|telemetry|gps|gnss|imu|geo)(?![a-z])"
)
# Names that every flight has: DJI_0001, IMG_0001, frame_000001, 0001
_COUNTER = re.compile(r"(?:dji|img|dsc[a-z]?|pict|gopr|max|frame|image)?[-_]?\d{1,7}(?:_[a-z]+)*")
_STILL = re.compile(r"(?:dji_(?:\d{14}_)?|img_|dsc[a-z_]?0?|pict|gopr|max_)\d{4}(?:_[a-z]+)*")
# Folders that a tool makes up: Label Studio's for a project's uploads, and those of a web address
_TOOL_FOLDERS = re.compile(r"(?:^|.*/)(?:upload|images)/\d+$|^data/local-files(?:/\?d=|$)")
_TRACKS_ENDING = re.compile(r"[-_.](?:gt(?:_whole)?|labels?|annotations?|tracks?|mp4|mov)$")
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(?:-|__)")


def fold(text: str) -> str:
    """Make equal the spellings that Windows and macOS take for one name."""
    return (text if text.isascii() else unicodedata.normalize("NFC", text)).lower()


def folder_of(path: str) -> str:
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return fold(path.rpartition("/")[2])


def stem_of(path: str) -> str:
    name = name_of(path)
    return name.rpartition(".")[0] or name


def suffix_of(path: str) -> str:
    _, dot, suffix = name_of(path).rpartition(".")
    return dot + suffix


def parts_of(written: str) -> tuple[str, ...]:
    """Split a path as a label file gives it, whichever system wrote it."""
    parts = fold(written.strip()).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", ".", ".."))


def without_upload_prefix(name: str) -> str:
    """Label Studio puts eight hex digits before the name of each file that it is given."""
    return _UPLOAD_PREFIX.sub("", name)


def unquoted(name: str) -> str:
    """Label Studio takes its files' names from URLs, in which a space is `%20`."""
    return fold(unquote(name))


def is_counter(stem: str) -> bool:
    return bool(_COUNTER.fullmatch(stem))


def is_camera_still(stem: str) -> bool:
    """Whether its number is the camera's count of shots, and so no frame's."""
    return bool(_STILL.fullmatch(stem))


def flight_of(path: str) -> str:
    return _flight_of_folder(folder_of(path))


@lru_cache(maxsize=4096)
def _flight_of_folder(folder: str) -> str:
    return "/".join(
        part
        for part in folder.split("/")
        if not (_IMAGE_FOLDER.fullmatch(part.lower()) or split_named(part))
    )


def split_named(word: str) -> str | None:
    match = _SPLIT.fullmatch(word.strip().lower())
    return match[1] if match else None


@lru_cache(maxsize=4096)
def split_of_folder(folder: str) -> str | None:
    return next(filter(None, map(split_named, reversed(image_place(folder)))), None)


@lru_cache(maxsize=4096)
def split_of_label_folder(folder: str) -> str | None:
    return split_of_folder("/".join(label_place(folder)))


def split_of_file(path: str, *, plain: bool = False) -> str | None:
    """`val.txt` and `val_labels.csv` name a split; so does `cows_val.json`, unless `plain`."""
    words = _words(stem_of(path).replace("trainval", "train"))
    splits = {split for word in words if (split := split_named(word))}
    if len(splits) != 1:
        return None
    fillers = (_SPLIT, _LABEL_WORD, _FORMAT_WORD, _LIST_WORD, _IMAGE_WORD)
    if all(any(filler.fullmatch(word) for filler in fillers) for word in words):
        return splits.pop()
    return None if plain else split_named(words[-1])


def image_place(folder: str) -> Place:
    """`north/images/valid` and `north/val_images` are both at ("north", "val")."""
    return _place(folder, _IMAGE_WORD)


def label_place(folder: str) -> Place:
    """The same for a folder that holds no images: `north/labels/val` is at ("north", "val")."""
    folder = re.sub(r"imagesets(/main)?$|(?<=labeltxt)-v[\d.]+", "", fold(folder))
    return _place(folder, _IMAGE_WORD, _LABEL_WORD, _FORMAT_WORD)


def written_place(folders: tuple[str, ...]) -> Place:
    """The place of an image whose path in a label file has these folders."""
    return image_place(_TOOL_FOLDERS.sub("", unquoted("/".join(folders))))


def without_splits(place: Place) -> Place:
    return tuple(part for part in place if not split_named(part) and part != "trainval")


def in_other_split(said: Place, place: Place) -> bool:
    splits = [set(filter(split_named, each)) for each in (said, place)]
    return all(splits) and splits[0].isdisjoint(splits[1])


def contradicts(said: Place, place: Place, scope: Place) -> bool:
    """Whether labels that put an image at `said` cannot mean one at `place`.

    They may start higher, as another machine's paths do, or leave folders out. The folders of
    `scope`, where the labels themselves are, may have had any name.
    """
    below = without_splits(place[len(scope) :])
    named, folders = without_splits(said), iter(place)
    agrees = named[max(len(named) - len(below), 0) :] == below or all(n in folders for n in named)
    return not agrees or in_other_split(said, place[len(scope) :])


def says_labels(path: str, depth: int = 2) -> bool:
    """Whether the last parts of a path say that it holds labels."""
    words = _words(" ".join(fold(path).split("/")[-depth:]))
    return any(_LABEL_WORD.fullmatch(word) for word in words)


def is_shared_text(path: str) -> bool:
    """Whether a .txt file that no image owns is named as one that speaks for many."""
    if stem_of(path)[-1].isdigit() and not split_named(stem_of(path)):
        return False  # A numbered frame, as most are.
    return is_class_list(path) or says_labels(path, 1) or bool(split_of_file(path, plain=True))


def is_class_list(path: str) -> bool:
    return bool(_CLASS_LIST.fullmatch(name_of(path)))


def may_list_classes(path: str) -> bool:
    return is_class_list(path) or name_of(path).endswith((".yaml", ".yml", "notes.json"))


def is_boundary(path: str) -> bool:
    return bool(_BOUNDARY.search(name_of(path)))


def is_log(path: str) -> bool:
    return bool(_LOG.search(fold("/".join(path.split("/")[-2:])))) and not says_labels(path)


def is_survey_record(path: str) -> bool:
    """Whether a layer of points is named as the survey's own, and not as objects on the ground."""
    return is_log(path) or bool(_SURVEY_RECORD.search(name_of(path)))


def class_named_by(path: str) -> str | None:
    """`car` for `car.geojson`. A name with a number in it, or one such as `labels`, is no class."""
    stem = path.rpartition("/")[2].rpartition(".")[0].strip()
    is_other = re.search(r"\d", stem) or says_labels(path, depth=1) or split_of_file(path)
    return None if is_other else stem


def words_of(path: str) -> list[str]:
    return _words(stem_of(path))


def sequence_named_by(path: str) -> str:
    """The stem of a file of tracks, less an ending such as `_gt`."""
    return _TRACKS_ENDING.sub("", stem_of(path))


def is_document(path: str) -> bool:
    return bool(_DOCUMENT.match(name_of(path))) or "imagesets/" in fold(path)


def _words(text: str) -> list[str]:
    return [word for word in re.split(r"[-_. ]+", text) if word]


def _place(folder: str, *roles: re.Pattern[str]) -> Place:
    place = []
    for part in fold(folder).split("/"):
        words = _words(part)
        kept = [word for word in words if not any(role.fullmatch(word) for role in roles)]
        if kept and not _IMAGE_FOLDER.fullmatch(part):
            place.append(split_named("-".join(kept)) or "-".join(kept))
    return tuple(place)
