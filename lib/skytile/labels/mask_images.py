"""Tells segmentation masks from pictures, by their names."""

import re
from collections.abc import Collection

from skytile.labels import paths

_MASK = r"masks?"
_LABEL = (
    rf"{_MASK}|labels?|annotations?|anns?|gt|gtfine|ground[-_ ]?truth|seg|semantic|instances?"
    r"|segmentation(?:class|object)?"
)
_QUALIFIER = r"train|val(?:id|idation)?|test|images?|png|rgb|colou?r|binary|ids?|dir|maps?"
_MASK_FOLDER, _LABEL_FOLDER = (
    re.compile(rf"(?:(?:{_QUALIFIER}|{_LABEL})[-_ ]?)*(?:{word})(?:[-_ ]?(?:{_QUALIFIER}))*")
    for word in (_MASK, _LABEL)
)
_MASK_ENDING = re.compile(rf"[-_. ](?:{_LABEL})(?:[-_]?(?:{_QUALIFIER}|{_LABEL})){{0,3}}$")
_LONGEST_NAME = 40  # of a folder of masks; the patterns above are slow on long ones
_LOSSLESS = (".png", ".tif", ".tiff", ".bmp")


def masks_among(images: Collection[str]) -> set[str]:
    """Files in a folder of masks; and lossless files that are named after another image, from a
    folder of labels or with an ending such as `_mask`."""
    folders = set(map(paths.folder_of, images))
    of_masks, of_labels = (_named(folders, pattern) for pattern in (_MASK_FOLDER, _LABEL_FOLDER))
    masks = {image for image in images if paths.folder_of(image) in of_masks} if of_masks else set()
    shown = {}  # by file that may be a mask, the stem of its picture
    for image in images:
        if image.lower().endswith(_LOSSLESS):
            stem = _MASK_ENDING.sub("", paths.stem_of(image))
            if stem != paths.stem_of(image) or paths.folder_of(image) in of_labels:
                shown[image] = stem
    if shown:
        pictures = {paths.stem_of(each) for each in images if not (each in shown or each in masks)}
        masks.update(image for image, stem in shown.items() if stem in pictures)
    # Where nothing else is left, the folder's name meant something else.
    return masks if len(masks) < len(images) else set()


def _named(folders: Collection[str], pattern: re.Pattern[str]) -> set[str]:
    return {
        folder
        for folder in folders
        if any(len(p) <= _LONGEST_NAME and pattern.fullmatch(p) for p in paths.parts_of(folder))
    }
