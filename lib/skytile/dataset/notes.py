"""Keys of `Counts.notes` that more than one part of skytile reads."""

DROPPED = "objects of dropped classes"
REGIONS = "crowds and ignore regions"
TAKEN_AS_EMPTY = "images with no label file, taken as empty"
TURNED = "sources turned upright by their EXIF tag"
WINDOWS_WITHHELD = "windows withheld, as they show another split's ground"
