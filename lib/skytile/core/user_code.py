"""A function or class of the user's, named as FILE.py:NAME."""

import sys
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, Self

from skytile.core.errors import UsageError
from skytile.core.hashing import digest


@dataclass(frozen=True, slots=True)
class UserCode:
    """It carries the file's text, so that workers need no copy of the file."""

    path: str
    name: str
    text: bytes = field(repr=False)

    @classmethod
    def parse(cls, spec: str) -> Self:
        file, _, name = spec.rpartition(":")
        if not (file.endswith(".py") and name.isidentifier()):
            raise UsageError(f"{spec!r} should be FILE.py:NAME, such as steps.py:is_sharp")
        try:
            path = Path(file).expanduser().resolve()
            return cls(str(path), name, path.read_bytes())
        except OSError as error:
            raise UsageError(f"cannot read {file}: {error.strerror}") from error

    @property
    def hash(self) -> str:
        return digest(self.name, self.text)

    def load(self) -> Any:
        found = getattr(_module(self.path, self.text), self.name, None)
        if not callable(found):
            raise UsageError(f"{self.path} has no function or class called {self.name}")
        return found


@cache
def _module(path: str, text: bytes) -> ModuleType:
    """Run once in each process."""
    module = ModuleType(f"skytile_user_{digest(path, text)[:12]}")
    module.__file__ = path
    sys.modules[module.__name__] = module  # where dataclasses and pickle look for it
    # As for a script, so that it can import the files beside it.
    if (folder := str(Path(path).parent)) not in sys.path:
        sys.path.append(folder)
    try:
        exec(compile(text, path, "exec"), module.__dict__)
    except (Exception, SystemExit) as error:
        raise UsageError(f"cannot load {path}: {type(error).__name__}: {error}") from error
    return module
