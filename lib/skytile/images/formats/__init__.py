"""One module per file format, chosen by content. Each is imported when it is first met."""

import re
from importlib import import_module
from typing import Protocol, cast

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.images.blob_file import BlobFile
from skytile.images.pictures import Picture
from skytile.images.video import Frame
from skytile.sources.header import Header


class Format(Protocol):
    def probe(self, file: BlobFile) -> Header: ...

    def open_picture(self, blob: Blob, scale: float) -> Picture:
        """The picture, or a cheaper copy that is at least `scale` of its size."""


_SIGNATURES = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<png>\x89PNG\r\n\x1a\n)|(?P<tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<bitmaps>BM|RIFF....WEBP)|(?P<frame>SKYFRAME)",
    re.DOTALL,
)
_CONVERT = "convert it to JPEG, PNG or TIFF"
_OTHER_CONTENTS = {
    rb"\Z": "the file is empty; copy it again from the original",
    rb"version https://git-lfs": "the file is a Git LFS pointer; run `git lfs pull`",
    rb"\s*<": "the file holds HTML or XML, not an image; download it again",
    rb"....ftyp": f"the file holds HEIC, AVIF or video; {_CONVERT}",
    rb"": f"the file does not start as a JPEG, PNG, TIFF, BMP or WebP does; {_CONVERT}",
}
_SIGNATURE_BYTES = 32


def probe(blob: Blob) -> Header:
    if isinstance(blob, Frame):  # Reading its bytes would decode it.
        return blob.header
    file = BlobFile(blob)
    return _format_of(file.at(0, _SIGNATURE_BYTES)).probe(file)


def open_picture(blob: Blob, scale: float = 1) -> Picture:
    return _format_of(blob.read(0, min(_SIGNATURE_BYTES, blob.size))).open_picture(blob, scale)


def _format_of(start: bytes) -> Format:
    if match := _SIGNATURES.match(start):
        return cast(Format, import_module(f"{__name__}.{match.lastgroup}"))
    raise BadFileError(
        next(why for pattern, why in _OTHER_CONTENTS.items() if re.match(pattern, start, re.DOTALL))
    )
