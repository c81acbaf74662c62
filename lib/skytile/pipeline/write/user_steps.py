"""Functions of the user's that drop tiles or add columns to them, as they are cut."""

import inspect
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from skytile.core.errors import SkytileError, UsageError
from skytile.core.hashing import digest
from skytile.core.user_code import UserCode
from skytile.dataset.columns import plain_columns
from skytile.dataset.features import RECORD, ROW
from skytile.dataset.manifests import TILES
from skytile.dataset.sample import Record, Sample, Tile
from skytile.dataset.snapshot import StepId

# Of records, manifests and `data.ray()`
_TAKEN = frozenset(
    (
        *(field.name for field in (*ROW, *TILES, *RECORD.field("objects").type)),
        *("boxes", "labels", "ids", "first_label", "columns"),
        *dir(Record),
    )
)


@dataclass(frozen=True, slots=True)
class UserStep:
    id: StepId
    code: UserCode | Callable[[Tile], Any]

    @property
    def function(self) -> Callable[[Tile], Any]:
        return self.code.load() if isinstance(self.code, UserCode) else self.code

    def __reduce__(self) -> tuple[Any, ...]:
        """Ray sends a module's function by name, and workers may not have the user's module."""
        from ray import cloudpickle

        function = self.code.func if isinstance(self.code, partial) else self.code
        if _is_users(function) and (module := sys.modules.get(function.__module__)):
            cloudpickle.register_pickle_by_value(module)  # type: ignore[no-untyped-call]
        return UserStep, (self.id, self.code)


def user_steps(given: Sequence[Any]) -> tuple[UserStep, ...]:
    """Each is a function, or FILE.py:NAME."""
    steps = []
    for each in given:
        if callable(each):
            steps.append(UserStep(StepId(_name_of(each), digest(*_contents(each, set()))), each))
        else:
            code = UserCode.parse(str(each))
            if inspect.isclass(code.load()):
                raise UsageError(f"--step {each} is a class; name a function that takes a tile")
            steps.append(UserStep(StepId(code.name, code.hash), code))
    return tuple(steps)


def require_steps(steps: Sequence[Any] | None, recorded: Sequence[StepId]) -> None:
    """A run that forgot them would quietly bring back every tile that they drop."""
    if steps is None and recorded:
        raise SkytileError(
            f"the dataset was made with steps ({', '.join(step.name for step in recorded)}), and "
            'this run was given none; pass each with --step FILE.py:NAME, or --step "" for none'
        )


def apply_steps(steps: Sequence[UserStep], sample: Sample) -> str | None:
    """Add their columns to its record. Return the name of the step that drops it, if one does."""
    record = sample.record
    tile = Tile(sample.key, sample.extension, bytes(sample.data), record)
    for step in steps:
        name = step.id.name
        try:
            result = step.function(tile)
            if isinstance(result, Mapping):
                record.columns = (record.columns or {}) | plain_columns(result, _TAKEN) or None
            elif not (result is None or isinstance(result, bool | np.bool_)):
                raise TypeError(
                    f"it returned a {type(result).__name__}, not a dict, a bool or None"
                )
            elif result is not None and not result:
                return name
        except MemoryError:
            raise
        except Exception as error:
            raise SkytileError(
                f"the step {name} failed on tile {sample.key} of {record.source}: "
                f"{type(error).__name__}: {error}"
            ) from error
    return None


def _name_of(function: Any) -> str:
    function = function.func if isinstance(function, partial) else function
    return str(getattr(function, "__name__", type(function).__name__))


def _contents(value: Any, seen: set[int]) -> Iterator[object]:
    """All that decides what a function does, in a form that is the same in every process: its
    code, and the values and other functions that it refers to. Libraries count by name."""
    if isinstance(value, str | bytes | int | float | type(None) | np.generic):
        yield repr(value)
    elif isinstance(value, np.ndarray) and not value.dtype.hasobject:
        yield from (value.shape, value.tobytes())
    elif isinstance(value, ModuleType):
        yield value.__name__
    elif id(value) not in seen:
        yield type(value).__name__
        for part in _parts(value):
            yield from _contents(part, seen | {id(value)})


def _parts(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return [each for pair in value.items() for each in pair]
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=repr)
    if isinstance(value, partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, CodeType):
        return [value.co_code, value.co_consts, value.co_names]
    if isinstance(value, FunctionType | type) and not _is_users(value):
        return [value.__module__, value.__qualname__]
    if isinstance(value, FunctionType):
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        used = [value.__globals__.get(name) for name in _names_in(value.__code__)]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, cells, used]
    if isinstance(value, type):
        return [
            each
            for name, each in vars(value).items()
            if isinstance(each, FunctionType) or name[0] != "_"
        ]
    if _is_users(type(value)):
        return [type(value), getattr(value, "__dict__", None)]
    return [str(value)] if isinstance(value, PurePath) else []


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _is_users(value: Any) -> bool:
    """Whether a function or class comes from the user's own files, and not from a library."""
    name = getattr(value, "__module__", None) or ""
    file = getattr(sys.modules.get(name), "__file__", None) or ""
    is_library = name.partition(".")[0] in (*sys.stdlib_module_names, "skytile")
    return not (is_library or "site-packages" in file or "dist-packages" in file)
