"""A label file's bytes as text, rows, JSON or XML. Each is parsed once, whichever format asks."""

import codecs
import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec

from skytile.core.blob import Blob
from skytile.core.errors import BadFileError
from skytile.labels.limits import MAX_FILE_BYTES, MAX_OBJECTS, MAX_TABLE_ROWS, MAX_TEXT_BYTES
from skytile.labels.options import DEFAULTS, ReadOptions
from skytile.labels.yolo_rows import Evidence

if TYPE_CHECKING:
    from xml.etree.ElementTree import Element

_EXCERPT_BYTES = 2**16
# A larger file is not held whole until it is known to be labels, and within the limits.
_CHUNK_BYTES = 8 << 20
_EARLY_ROWS = 20
_NAN = re.compile(rb"([:,\[]\s*)NaN(?=\s*[,\]}])")
_DOCUMENT: msgspec.json.Decoder[dict[str, msgspec.Raw] | list[msgspec.Raw]]
_DOCUMENT = msgspec.json.Decoder(dict[str, msgspec.Raw] | list[msgspec.Raw])


class UnparsedFileError(BadFileError):
    """The file is broken below the level of any format, so it may not be labels at all."""


@dataclass(frozen=True)
class LabelFile:
    path: str
    blob: Blob
    options: ReadOptions = DEFAULTS
    own: bool = False  # named after an image
    keypoints: bool = False  # its data.yaml says that rows end in keypoints
    flight_evidence: Evidence | None = None
    # The file that has the same name but for this suffix, as a shapefile's `.dbf` does
    sidecar: Callable[[str], "LabelFile | None"] = lambda suffix: None

    @property
    def hint(self) -> str | None:
        return self.options.hint

    def error(self, line: int | None, message: str) -> BadFileError:
        return BadFileError(f"{self.path}:{line}: {message}" if line else f"{self.path}: {message}")

    def unparsed(self, line: int | None, message: str) -> UnparsedFileError:
        return UnparsedFileError(*self.error(line, message).args)

    def check_size(self, limit: int) -> None:
        if self.blob.size > limit:
            raise self.unparsed(None, over_limit(limit))

    def check_lines(self, limit: int) -> None:
        if self.blob.size <= limit:
            return
        feeds = returns = 0
        for start in range(0, self.blob.size, _CHUNK_BYTES):
            chunk = self.blob.read(start, start + _CHUNK_BYTES)
            feeds += chunk.count(b"\n")
            returns += 0 if feeds else chunk.count(b"\r")
            last_is_open = not chunk.endswith((b"\n", b"\r"))
            if (feeds or returns) + last_is_open > limit:
                raise self.error(None, f"is over the limit of {limit:,} lines; divide it")

    @cached_property
    def data(self) -> bytes:
        self.check_size(MAX_FILE_BYTES)
        return self.blob.read()

    @cached_property
    def excerpt(self) -> str:
        """Both ends of the file, legible enough to tell what it is, even in UTF-16."""
        size = self.blob.size
        if size > _CHUNK_BYTES:
            ends = self.blob.read(0, _EXCERPT_BYTES) + self.blob.read(size - _EXCERPT_BYTES)
        else:
            ends = self.data[:_EXCERPT_BYTES] + self.data[_EXCERPT_BYTES:][-_EXCERPT_BYTES:]
        return ends.replace(b"\0", b"").decode("utf-8-sig", "ignore")

    @cached_property
    def early_rows(self) -> list[str]:
        """The starts of the first few `rows`, from the excerpt."""
        rows = (line.strip()[:1000] for line in self.excerpt.splitlines())
        return list(islice(filter(_says_something, rows), _EARLY_ROWS))

    @cached_property
    def text(self) -> str:
        try:
            text = self.data.decode("utf-8-sig")
            offset = self.data.find(b"\0")
        except UnicodeDecodeError as error:
            offset = error.start
        if offset >= 0:
            raise self.unparsed(_line_at(self.data, offset), "is not UTF-8 text; save it as UTF-8")
        return text.replace("\ufeff", "")  # Files that were joined keep each one's BOM.

    @cached_property
    def rows(self) -> dict[int, str]:
        """The lines that say something, by number."""
        self.check_size(MAX_TEXT_BYTES)
        self.check_lines(MAX_OBJECTS if self.own else MAX_TABLE_ROWS)
        lines = enumerate(map(str.strip, self.text.splitlines()), 1)
        return {number: line for number, line in lines if _says_something(line)}

    @property
    def first_row(self) -> str:
        return next(iter(self.early_rows), "")

    @property
    def json(self) -> dict[str, msgspec.Raw]:
        """The members of a JSON object, unparsed. Any other JSON has none."""
        return self._document if isinstance(self._document, dict) else {}

    @cached_property
    def first_json_item(self) -> dict[str, msgspec.Raw]:
        """The members of the first object in a JSON list, or of the file's only object."""
        if isinstance(self._document, dict):
            return self._document
        try:
            return msgspec.json.decode(self._document[0], type=dict[str, msgspec.Raw])
        except (IndexError, msgspec.ValidationError):
            return {}

    @cached_property
    def _document(self) -> dict[str, msgspec.Raw] | list[msgspec.Raw]:
        if not self.data.isascii() or b"\0" in self.data[:4]:
            _ = self.text  # Only for its message, if the file is not UTF-8.
        body = self.data.removeprefix(codecs.BOM_UTF8)
        if b"NaN" in body:  # Python writes it, though JSON has no such thing.
            body = _NAN.sub(rb"\1null", body)
        try:
            return _DOCUMENT.decode(body)
        except msgspec.ValidationError:
            return {}
        except RecursionError:
            raise self.unparsed(
                None, "is nested too deeply to be labels; export it again"
            ) from None
        except msgspec.DecodeError as error:
            byte = re.search(r" \(byte (\d+)\)", str(error))
            line = _line_at(body, int(byte[1]) if byte else len(body))
            cause = str(error).removeprefix("JSON is malformed: ").partition(" (byte")[0].lower()
            raise self.unparsed(
                line, f"is not valid JSON ({cause}); mend or export it again"
            ) from None

    def member(self, name: str, kind: Any, default: Any = None) -> Any:
        """One member of the JSON object, parsed as `kind`."""
        return self._decoded(self.json[name], kind, name) if name in self.json else default

    def items(self, kind: Any) -> list[Any]:
        """Each object of the JSON list, or the file's only one, parsed as `kind`."""
        document = self._document
        listed = document if isinstance(document, list) else [msgspec.json.encode(document)]
        return [self._decoded(item, kind, f"[{index}]") for index, item in enumerate(listed)]

    def _decoded(self, text: msgspec.Raw | bytes, kind: Any, name: str) -> Any:
        try:
            return msgspec.json.decode(text, type=kind, strict=False)
        except (msgspec.DecodeError, RecursionError) as error:
            cause = str(error).replace("`$", f"`{name}")
            raise self.error(None, f"cannot read {name!r}: {cause:.300}; correct it") from None

    @cached_property
    def xml(self) -> "Element":
        """The root, with tags in lower case and without namespaces."""
        from defusedxml import DefusedXmlException, ElementTree

        self.check_size(MAX_TEXT_BYTES)
        try:
            root: Element = ElementTree.fromstring(self.data.removeprefix(codecs.BOM_UTF8).lstrip())
        except ElementTree.ParseError as error:
            cause = str(error).partition(":")[0]
            message = f"is not valid XML ({cause}); mend it, and save it as UTF-8"
            raise self.unparsed(error.position[0], message) from None
        except DefusedXmlException:
            raise self.unparsed(None, "declares XML entities; write their values out") from None
        except (LookupError, ValueError):
            raise self.unparsed(
                1, "declares an encoding that is not read; save it as UTF-8"
            ) from None
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
        return root


def _says_something(line: str) -> bool:
    return line[:2] not in ("", "#", "# ")


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def over_limit(limit: int) -> str:
    return f"is over the limit of {limit / 2**20:g} MiB for its kind; divide it into smaller files"


def quoted(value: object) -> str:
    """A user's value for a message, cut short."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")
