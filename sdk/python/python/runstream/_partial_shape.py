"""How a type is made from JSON of which only a part has come."""

import dataclasses
import types
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Union, get_args, get_origin

from pydantic import BaseModel, RootModel, TypeAdapter
from pydantic_core import to_json
from typing_extensions import get_type_hints, is_typeddict

from ._partial_json import MISSING


def _bare(hint: Any) -> Any:
    """Without `Annotated` and `| None`."""
    origin, arguments = get_origin(hint), get_args(hint)
    others = [it for it in arguments if it is not type(None)]
    if origin is Annotated or (origin in (Union, types.UnionType) and len(others) == 1):
        return _bare(others[0])
    return hint


class Shape:
    """Models, dataclasses, typed dicts, lists, dicts and strings grow. Any other type comes whole."""

    def __init__(self, hint: Any) -> None:
        self._hint, bare = hint, _bare(hint)
        self._class: Any = get_origin(bare) or bare
        self._arguments = get_args(bare)
        is_class = isinstance(self._class, type)
        self._is_model = is_class and issubclass(self._class, BaseModel)
        self._is_root = is_class and issubclass(self._class, RootModel)

    @cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(self._hint)

    @cached_property
    def _item(self) -> "Shape":
        if self._is_root:
            return self._fields["root"][1]
        return Shape(self._arguments[-1] if self._arguments else Any)

    @cached_property
    def _fields(self) -> dict[str, tuple[str, "Shape"]]:
        """The name and shape for each key."""
        if not self._is_model:
            hints = get_type_hints(self._class) if self._is_record else {}
            return {name: (name, Shape(hint)) for name, hint in hints.items()}
        fields = {}
        for name, it in self._class.model_fields.items():
            key = it.validation_alias if isinstance(it.validation_alias, str) else name
            fields[key] = (name, Shape(it.rebuild_annotation()))
        return fields

    @cached_property
    def _is_record(self) -> bool:
        return self._is_model or is_typeddict(self._class) or dataclasses.is_dataclass(self._class)

    def grows_as(self, kind: type) -> bool:
        """Whether an unfinished `str`, `list` or `dict` of JSON can be shown as this type."""
        if self._is_root:
            return self._item.grows_as(kind)
        if kind is dict:
            has_text_keys = self._arguments[:1] in ((), (str,))
            return self._is_record or (self._class in (Any, dict, Mapping) and has_text_keys)
        return self._class in (Any, kind) or (kind is list and self._class is Sequence)

    def entry(self, key: str) -> "tuple[str, Shape] | None":
        """The name and shape of what a list or an object holds, unless the type has no such field."""
        if self._is_root:
            return self._item.entry(key)
        return self._fields.get(key) if self._is_record else (key, self._item)

    def whole(self, value: Any) -> Any:
        """A finished value, validated. It is `MISSING` if it does not fit."""
        if self._class is Any or value is MISSING:
            return value
        try:
            return self._adapter.validate_json(to_json(value))
        except Exception:  # A validator may raise anything, and it is the run's own that counts.
            return MISSING

    def unfinished(self, content: Any) -> Any:
        """Takes a string, a new list, or a new dict by name. No validator or `__init__` runs."""
        if self._is_root:
            return self._class.model_construct(self._item.unfinished(content))
        if self._is_model:
            fields = self._class.model_fields.items()
            unwritten = {name: None for name, it in fields if it.is_required()}
            return self._class.model_construct(set(content), **{**unwritten, **content})
        if dataclasses.is_dataclass(self._class):
            made: Any = object.__new__(self._class)  # type: ignore[arg-type]
            for it in dataclasses.fields(made):
                object.__setattr__(made, it.name, content.get(it.name, _default(it)))
            return made
        return content


def _default(field: "dataclasses.Field[Any]") -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return None if field.default is dataclasses.MISSING else field.default
