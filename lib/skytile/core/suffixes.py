"""Which files are images, going by their names."""

READABLE = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo"),
    *(".tif", ".tiff", ".gtif", ".gtiff", ".geotiff", ".btf"),
    *(".png", ".bmp", ".dib", ".webp"),
)
UNSUPPORTED = (
    *(".heic", ".heif", ".hif", ".avif", ".jxl", ".gif", ".ppm", ".pgm", ".pnm", ".exr", ".psd"),
    *(".jp2", ".j2k", ".ecw", ".sid", ".ntf", ".nitf", ".vrt"),
    *(".dng", ".raw", ".arw", ".cr2", ".cr3", ".nef", ".nrw", ".orf", ".raf", ".rw2"),
    *(".pef", ".srw", ".iiq", ".3fr", ".gpr"),
)
VIDEOS = (".mp4", ".mov", ".m4v", ".avi", ".mkv", ".mts", ".ts", ".webm", ".mpg", ".mpeg", ".wmv")
ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst")


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEOS)


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVES)


def is_image(path: str) -> bool:
    return path.lower().endswith(READABLE)


def is_unsupported_image(path: str) -> bool:
    """A picture that must be converted first, so that a summary can say it was passed over."""
    return path.lower().endswith(UNSUPPORTED)
