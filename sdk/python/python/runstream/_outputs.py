"""What a tool returns, as the text that the model reads."""

from collections.abc import Callable
from typing import Any

from ._encoding import encode, is_labelled, whole, without_missing_times

_NOTE_BYTES = 100
_FIRST_TRY_ROWS = 1024


def text_of(value: Any, limit: int) -> str:
    """`limit` is how many bytes reach the model whole."""
    if isinstance(value, str):
        return whole(value)
    libraries = {kind.__module__.partition(".")[0] for kind in type(value).__mro__}
    if "pandas" in libraries and hasattr(value, "to_csv"):
        labelled = is_labelled(value)
        return _table(lambda rows: value.head(rows).to_csv(index=labelled), len(value), limit)
    if "polars" in libraries and hasattr(value, "write_csv"):
        is_flat = not any(kind.is_nested() for kind in value.dtypes)
        write = type(value).write_csv if is_flat else type(value).write_ndjson
        return _table(lambda rows: write(value.head(rows)), len(value), limit)
    return encode(without_missing_times(value))


def _table(first: Callable[[int], str], total: int, limit: int) -> str:
    """As many whole rows as fit, at a cost that does not grow with those that are left out."""

    def fits(rows: int) -> bool:
        return len(whole(first(rows)).encode()) <= limit - _NOTE_BYTES

    shown, too_many = 0, _FIRST_TRY_ROWS
    while fits(too_many):
        if too_many >= total:
            return whole(first(total))
        shown, too_many = too_many, too_many * 2
    too_many = min(too_many, total)
    while too_many - shown > 1:
        middle = (shown + too_many) // 2
        shown, too_many = (middle, too_many) if fits(middle) else (shown, middle)
    shown = max(shown, 1)
    return whole(first(shown)) + (f"[The first {shown} of {total} rows.]" if shown < total else "")
