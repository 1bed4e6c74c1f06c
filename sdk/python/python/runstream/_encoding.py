"""Python's values as the JSON that the native module reads."""

import difflib
import os
from collections.abc import Collection, Iterable, Mapping, MappingView
from datetime import timedelta
from typing import Any, TypeAlias, TypeVar

from pydantic_core import to_json

Seconds: TypeAlias = float | timedelta
Path: TypeAlias = str | os.PathLike[str]
T = TypeVar("T")


def encode(value: object) -> str:
    return to_json(value, inf_nan_mode="null", fallback=_plain).decode()


def _plain(value: Any) -> object:
    """What pydantic does not know: data frames, NumPy's values, and some mappings and paths."""
    if hasattr(value, "to_dicts"):
        return value.to_dicts()
    if hasattr(value, "to_json") and hasattr(value, "columns"):
        if is_labelled(value):
            unlisted = [at for at, name in enumerate(value.index.names) if name not in value]
            value = value.reset_index(unlisted) if unlisted else value
        return without_missing_times(value.to_dict(orient="records"))
    if hasattr(value, "to_json") and hasattr(value, "index"):
        return without_missing_times(value.to_dict())
    if hasattr(value, "tolist"):
        return without_missing_times(value.tolist())
    if type(value).__name__ == "NAType":
        return None
    if isinstance(value, (range, MappingView)) and isinstance(value, Iterable):
        return list(value)
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    raise TypeError(f"a {type(value).__name__} cannot be written as JSON")


def is_labelled(table: Any) -> bool:
    """Whether the index of a pandas frame or series says more than its rows' positions."""
    index = table.index
    is_counting = type(index).__name__ == "RangeIndex" and (index.start, index.step) == (0, 1)
    return any(name is not None for name in index.names) or not is_counting


def without_missing_times(value: object) -> object:
    """Pydantic takes the `NaT` of pandas for a datetime, and then fails on it."""
    if isinstance(value, dict):
        return {key: without_missing_times(it) for key, it in value.items()}
    if isinstance(value, (list, tuple)):
        return [without_missing_times(it) for it in value]
    return None if type(value).__name__ == "NaTType" else value


def whole(text: str) -> str:
    """Replaces lone surrogates, which a file name that is not UTF-8 leaves in a string."""
    return text.encode(errors="replace").decode()


def seconds(time: Seconds | None) -> float | None:
    return time.total_seconds() if isinstance(time, timedelta) else time


def listed(items: Iterable[T], name: str) -> list[T]:
    """A lone string would otherwise be read letter by letter."""
    if isinstance(items, (str, bytes, os.PathLike, Mapping)) or not isinstance(items, Iterable):
        raise TypeError(f"`{name}` takes a list, not one {type(items).__name__}.")
    return list(items)


def refuse_unknown(given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            near = difflib.get_close_matches(name, known, 1)
            hint = f"Did you mean `{near[0]}`?" if near else f"There are: {', '.join(known)}."
            raise TypeError(f"There is no option `{name}` here. {hint}")
