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
READABLE_VIDEOS = (".mp4", ".mov", ".m4v")
VIDEOS = (*READABLE_VIDEOS, ".avi", ".mkv", ".mts", ".ts", ".webm", ".mpg", ".mpeg", ".wmv")
ARCHIVES = (".zip", ".7z", ".rar", ".tar", ".tgz", ".gz", ".bz2", ".xz", ".zst")

SHAPEFILE_PARTS = (".shx", ".dbf", ".cpg", ".prj")
# Files that belong to the one of the same name: those, world files, and a video's telemetry.
SIDECARS = (
    *(*SHAPEFILE_PARTS, ".aux.xml", ".srt", ".wld"),
    *(".jgw", ".jpgw", ".jpegw", ".pgw", ".pngw", ".tfw", ".tifw", ".tiffw", ".bpw", ".bmpw"),
)


def is_sidecar(path: str) -> bool:
    return path.lower().endswith(SIDECARS)


def frame_name(video: str, number: int) -> str:
    return f"{video}#{number:06d}"


def split_frame(source: str) -> tuple[str, int | None]:
    """A source's file, and its number from 0 if it is a frame of a video."""
    video, _, number = source.rpartition("#")
    if is_video(video) and number.isascii() and number.isdigit() and len(number) < 10:
        return video, int(number)
    return source, None


def is_video(path: str) -> bool:
    return path.lower().endswith(VIDEOS)


def is_readable_video(path: str) -> bool:
    return path.lower().endswith(READABLE_VIDEOS)


def is_archive(path: str) -> bool:
    return path.lower().endswith(ARCHIVES)


def is_image(path: str) -> bool:
    return path.lower().endswith(READABLE)


def is_unsupported_image(path: str) -> bool:
    """A picture that must be converted first, so that a summary can say it was passed over."""
    return path.lower().endswith(UNSUPPORTED)
