"""Finds the video, or the folder of numbered frames, that a file of tracks is for."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from skytile.core.errors import BadFileError
from skytile.labels import paths
from skytile.labels.label_file import quoted
from skytile.labels.pairing import Pairing
from skytile.labels.records import Tracks
from skytile.sources.suffixes import frame_name

_LAST_NUMBER = re.compile(r"(?<!\d)(\d{1,10})\D*$")


@dataclass(frozen=True, slots=True)
class _Footage:
    path: str  # of a video, or of a folder
    stills: Mapping[int, str] | None = None  # a folder's images, by the number in their names


def frames_of(pairing: Pairing, file: str, tracks: Tracks) -> dict[int, str | None]:
    """The source of each labelled frame, or None where the folder lacks it."""
    footage = _footage(pairing, file, tracks.video)
    if footage.stills is None:
        return {n: frame_name(footage.path, n - (tracks.first or 0)) for n in tracks.frames}
    lowest = min(footage.stills)
    if tracks.first == 0 and lowest == 1:
        raise BadFileError(
            f"{file}: counts frames from 0, and the images in {footage.path or 'its folder'} start "
            "at 1, so they may be one out; use the video itself, or number the images from 0"
        )
    # An image numbered 0 is the first frame, whatever the format calls that.
    shift = (tracks.first or 0) if lowest == 0 else 0
    return {number: footage.stills.get(number - shift) for number in tracks.frames}


def _footage(pairing: Pairing, file: str, stated: str | None) -> _Footage:
    scope = pairing.scope(file)
    name = paths.stem_of(stated.replace("\\", "/")) if stated else paths.sequence_named_by(file)
    name = paths.without_upload_prefix(name)
    videos, folders = pairing.sequences_named(name, scope)
    if not (videos or folders):
        # A video that the file names, and that has yet to arrive, is not some other video.
        is_named = stated or (not paths.says_labels(file, depth=1) and re.search(r"\d", name))
        videos = [] if is_named else pairing.videos_under(scope)
        folders = [] if is_named and not stated else pairing.folders_under(scope)
    numbered = [each for folder in folders if (each := _numbered(pairing, folder, bool(stated)))]
    # Frames that were extracted beside their video are the same pictures again.
    found = numbered or [_Footage(video) for video in videos]
    if len(found) == 1:
        return found[0]
    if found:
        first, second = (each.path or "its own folder" for each in found[:2])
        cause = f"could be for {first} or {second}"
    else:
        cause = f"no video or folder of numbered frames was found for {quoted(stated or name)}"
    raise BadFileError(
        f"{file}: holds the tracks of a video, and {cause}; name it after the one that it labels"
    )


def _numbered(pairing: Pairing, folder: str, only_frames: bool) -> _Footage | None:
    """`only_frames` takes no folder but one whose images are called frames, as CVAT's are."""
    stills = defaultdict(list)
    for image in pairing.images[folder]:
        stem = paths.stem_of(image)
        if (number := _LAST_NUMBER.search(stem)) and not paths.is_camera_still(stem):
            stills[int(number[1])].append(image)
    is_sequence = sum(map(len, stills.values())) == len(stills) > len(pairing.images[folder]) / 2
    if not is_sequence or (only_frames and "frame" not in paths.name_of(stills[min(stills)][0])):
        return None
    return _Footage(folder, {number: image for number, (image,) in stills.items()})
