"""Why a file that is neither a readable image nor a readable label file is passed over."""

from collections.abc import Iterable, Iterator

from skytile.labels import paths
from skytile.labels.records import EXPORT
from skytile.sources.notices import Kind, Notice, notice
from skytile.sources.suffixes import is_archive, is_sidecar, is_unsupported_image, is_video

# These hold neither labels nor pictures.
_NO_CONCERN = frozenset(
    (
        *("", ".md", ".rst", ".pdf", ".doc", ".docx", ".html", ".log", ".cache", ".ini", ".cfg"),
        *(".py", ".sh", ".ipynb", ".toml", ".data", ".part", ".bak", ".md5", ".sha256"),
        *(".lrf", ".thm", ".xmp", ".mrk", ".nav", ".obs", ".rtk", ".bin", ".ulg", ".tlog"),
        *(".xml", ".ovr", ".msk", ".qix", ".qmd", ".qgz", ".sbn", ".sbx", ".qml"),
    )
)
_OF_LABELS = frozenset((".mat", ".tfrecord", ".record", ".ann", ".anno", ".roi", ".gt", ".idl"))


def passed_over(files: Iterable[str]) -> Iterator[Notice]:
    for path in files:
        suffix = paths.suffix_of(path) if "." in paths.name_of(path) else ""
        if is_unsupported_image(path):
            text = f"{suffix} files cannot be read; convert them to JPEG or TIFF"
            yield notice(path, text, "other")
        elif is_video(path):
            yield notice(path, f"{suffix} videos are not read; convert them to MP4", "other")
        elif is_archive(path):
            kind: Kind = "labels" if paths.says_labels(path, depth=1) else "other"
            yield notice(path, "archives are not read; unpack them", kind)
        elif suffix in _NO_CONCERN or is_sidecar(path) or paths.name_of(path) == "thumbs.db":
            continue
        elif suffix in _OF_LABELS or paths.says_labels(path):
            text = f"may hold labels, but {suffix} files are not read; {EXPORT}"
            yield notice(path, text, "labels")
        else:
            yield notice(path, f"{suffix} files are not read", "other")
