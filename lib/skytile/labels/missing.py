"""Images that no label file speaks of, in a flight whose other images are labelled."""

import re
from collections.abc import Iterable

from skytile.labels import paths

# One shot of a DJI camera with several sensors. Their clocks may differ by a second.
_DJI_BAND = re.compile(r"dji_(?:(\d{8})\d{6}_)?(\d{4})_([dfstvwz]|ms_[a-z]+)(?:_.*)?")


def other_bands(unlabelled: Iterable[str], labelled: Iterable[str]) -> set[str]:
    """The thermal, zoom and multispectral files of shots that are labelled in another band."""
    shots = {image: shot for image in unlabelled if (shot := _shot(image))}
    known = set(map(_shot, labelled)) if shots else set()
    return {image for image, shot in shots.items() if shot in known}


def _shot(image: str) -> tuple[str, str, str] | None:
    match = _DJI_BAND.fullmatch(paths.stem_of(image))
    return (paths.flight_of(image), match[1], match[2]) if match else None
