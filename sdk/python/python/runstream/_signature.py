"""From a function's signature and docstring to a tool's schema, and from JSON to its arguments."""

import functools
import inspect
import typing
from collections.abc import Callable
from typing import Annotated, Any

import docstring_parser
from pydantic import BaseModel, ConfigDict, Field, PydanticUserError, create_model
from pydantic.json_schema import GenerateJsonSchema


class _Untitled(GenerateJsonSchema):
    """A title that repeats a field's name only costs tokens."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def _described(function: Callable[..., Any]) -> Any:
    """What has the name, the docstring and the type hints."""
    while isinstance(function, functools.partial):
        function = function.func
    return function


class Signature:
    def __init__(self, function: Callable[..., Any], injected: type, is_method: bool) -> None:
        described = _described(function)
        self.name: str = getattr(described, "__name__", type(described).__name__)
        doc = docstring_parser.parse(inspect.getdoc(described) or "")
        parts = [doc.short_description, doc.long_description]
        self.description = ("\n\n" if doc.blank_after_short_description else "\n").join(
            part for part in parts if part
        )
        bound = getattr(function, "keywords", {}) if described is not function else {}
        parameters = list(inspect.signature(function).parameters.values())[is_method:]
        self._parameters = [it for it in parameters if it.name not in bound]
        hints = self._hints(described)
        self.injected = {
            name for name, hint in hints.items() if hint in (injected, injected | None)
        }
        notes = {it.arg_name: it.description for it in doc.params}
        try:
            self._model = self._describe(hints, notes)
            self.schema = self._model.model_json_schema(schema_generator=_Untitled)
        except PydanticUserError as error:
            why = error.message.splitlines()[0].split(". Set `")[0]
            raise TypeError(f"A model cannot write the arguments of `{self.name}`: {why}") from None
        self.schema.pop("title", None)

    def _hints(self, described: Any) -> dict[str, Any]:
        """Only those of the parameters are evaluated, as others may name what is not imported."""
        function = described if inspect.isroutine(described) else type(described).__call__
        names = getattr(inspect.unwrap(function), "__globals__", {})
        given = {it.name: it.annotation for it in self._parameters if it.annotation is not it.empty}
        try:
            holder = type("Hints", (), {"__annotations__": given})
            return typing.get_type_hints(holder, names, {}, include_extras=True)
        except NameError as error:
            why = f"A type hint of `{self.name}` cannot be resolved: {error}."
            raise TypeError(f"{why} Define the type at the top level of its module.") from None

    def _describe(self, hints: dict[str, Any], notes: dict[str, str | None]) -> type[BaseModel]:
        # Fields have aliases, since a parameter may be named `json` or `_id`, and a field not.
        fields: dict[str, Any] = {}
        for it in self._parameters:
            if it.kind in (it.VAR_POSITIONAL, it.VAR_KEYWORD):
                raise TypeError(f"The tool `{self.name}` must name each parameter, unlike `{it}`.")
            if it.name not in self.injected:
                note: dict[str, Any] = {"description": notes[it.name]} if notes.get(it.name) else {}
                hint = Annotated[hints.get(it.name, Any), Field(alias=it.name, **note)]  # type: ignore[valid-type]
                fields[f"field_{it.name}"] = (hint, ... if it.default is it.empty else it.default)
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def bind(self, arguments: str, injected: object) -> tuple[list[Any], dict[str, Any]]:
        """Raises pydantic's `ValidationError` if the JSON does not fit."""
        given = self._model.model_validate_json(arguments)
        positional, named = [], {}
        for it in self._parameters:
            value = injected if it.name in self.injected else getattr(given, f"field_{it.name}")
            if it.kind is it.POSITIONAL_ONLY:
                positional.append(value)
            else:
                named[it.name] = value
        return positional, named
