"""Declaring a setting, and reading what users type for it in flags, the environment or YAML."""

import math
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from skytile.core.errors import UsageError

Parser = Callable[[Any], Any]

_METRES = {"mm": 0.001, "cm": 0.01, "m": 1.0}
_SIZE_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}


@dataclass(frozen=True, slots=True)
class Kind:
    """The values that a setting takes."""

    parse: Parser  # takes what it returns, too; raises ValueError, TypeError or LookupError
    metavar: str
    expected: str  # completes "use ...", when parsing fails
    repeatable: bool = False
    secret: bool = False

    def read(self, name: str, value: Any) -> Any:
        try:
            if isinstance(value, str | tuple):
                # Refuses bytes on the command line that are not UTF-8.
                "".join(map(str, value)).encode()
            return self.parse(value)
        except UsageError:
            raise
        except (ValueError, TypeError, LookupError, re.error):
            shown = "malformed" if self.secret else repr(value)
            raise UsageError(f"{flag_of(name)} is {shown}; use {self.expected}") from None


@dataclass(frozen=True, slots=True)
class Setting:
    kind: Kind
    default: Any  # as a user would type it
    help: str


def setting(kind: Kind, default: Any, help: str) -> Any:
    """A field of a frozen dataclass whose `__post_init__` is `parse_fields`."""
    metadata = {Setting: Setting(kind, default, help)}
    return field(default=default, repr=not kind.secret, metadata=metadata)


def settings_in(record: Any) -> dict[str, Setting]:
    return {each.name: each.metadata[Setting] for each in fields(record) if each.metadata}


def parse_fields(record: Any) -> None:
    for name, each in settings_in(record).items():
        object.__setattr__(record, name, each.kind.read(name, getattr(record, name)))


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def variable_of(name: str) -> str | None:
    return os.environ.get(f"SKYTILE_{name.upper()}") or None


def storage_help(place: str) -> str:
    return f"An fsspec option for {place}, such as profile=raw or endpoint_url=URL."


def metres(value: Any) -> float:
    """Parse `2cm`. A bare number is refused as text, since 2 may be metres or centimetres."""
    if not isinstance(value, float):
        digits, unit = re.findall(r"^([\d.]+) *([cm]?m)(?:/px)?$", str(value).strip().lower())[0]
        value = round(float(digits) * _METRES[unit], 9)
    if not 0 < value < math.inf:
        raise ValueError
    return float(value)


def number(low: float, high: float = math.inf, *, whole: bool = False) -> Parser:
    def parse(value: Any) -> float:
        parsed = float(value)
        if isinstance(value, bool) or not (low <= parsed <= high and math.isfinite(parsed)):
            raise ValueError
        if whole and not parsed.is_integer():
            raise ValueError
        return int(parsed) if whole else parsed

    return parse


def one_of(*choices: str, advice: str = "") -> Kind:
    def parse(value: Any) -> str:
        return choices[choices.index(str(value).lower())]

    return Kind(parse, "|".join(choices), " or ".join(choices) + advice)


def optional(parse: Parser) -> Parser:
    """An empty value clears a setting that the dataset's recipe would otherwise keep."""
    return lambda value: None if value in (None, "") else parse(value)


def items(value: Any) -> list[Any]:
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, list | tuple | set) else [value]


def pairs(value: Any) -> dict[str, Any]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    halves = (str(item).split("=", 1) for item in items(value) if item)
    return {name.strip(): text.strip() for name, text in halves}


def _switch(value: Any) -> bool:
    return ["0", "1", "false", "true", "no", "yes", "off", "on"].index(str(value).lower()) % 2 == 1


def _storage_options(value: Any) -> dict[str, Any]:
    """fsspec takes `anon=false` for true, unless it is given a real boolean."""
    booleans = {"true": True, "false": False}
    options = {name: booleans.get(str(item).lower(), item) for name, item in pairs(value).items()}
    if not all(isinstance(item, Mapping) for name, item in options.items() if "kwargs" in name):
        raise ValueError
    return options


def _bytes(value: Any) -> int:
    digits, unit = re.findall(r"^([\d.]+)\s*([kmg]i?|)b?$", str(value).strip().lower())[0]
    return int(number(1, 50e9)(float(digits) * _SIZE_UNITS[unit]))


def _seconds(value: Any) -> float:
    """A bare number is refused as text, since it may mean frames."""
    if not isinstance(value, float):
        digits, unit = re.findall(r"^([\d.]+) *(ms|s|min)$", str(value).strip().lower())[0]
        value = float(digits) * {"ms": 0.001, "s": 1, "min": 60}[unit]
    return float(number(0.001)(value))


GSD = Kind(optional(metres), "LENGTH", "a length with its unit, such as 2cm")
INTERVAL = Kind(optional(_seconds), "TIME", "a time with its unit, such as 1s or 500ms")
SWITCH = Kind(_switch, "", "true or false")
BYTES = Kind(_bytes, "SIZE", "a size up to 50GB, such as 256MB")
STORAGE_OPTIONS = Kind(_storage_options, "NAME=VALUE", "NAME=VALUE", repeatable=True, secret=True)
