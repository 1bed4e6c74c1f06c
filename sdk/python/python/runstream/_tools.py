"""Python functions as tools."""

import functools
import inspect
import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypedDict, TypeVar, overload

from pydantic import ValidationError
from typing_extensions import Unpack

from ._callbacks import Callback, Caller, log_failure, refuse, reply
from ._context import ToolContext, stream_output
from ._encoding import Seconds, refuse_unknown, seconds, whole
from ._errors import MissingSecret
from ._native import Call
from ._outputs import text_of
from ._signature import Signature
from ._turn import File

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class ToolOutputChunk:
    """A piece of a tool's output, with JSON for whoever shows it, such as progress."""

    text: str
    metadata: Any = None


class ToolSettings(TypedDict, total=False):
    name: str
    description: str
    needs_approval: bool
    read_only: bool
    retry_safe: bool
    timeout: Seconds
    idle_timeout: Seconds


class Tool(Generic[P, R]):
    """A function that a model can call. `tool` makes one, and it can still be called as it was."""

    def __init__(self, function: Callable[P, R], **settings: Unpack[ToolSettings]) -> None:
        refuse_unknown(settings, ToolSettings.__annotations__)
        if "timeout" in settings and "idle_timeout" in settings:
            raise TypeError("A tool takes `timeout` or `idle_timeout`, not both.")
        self._runner, self._settings = _Runner(function), settings
        self.name = settings.get("name", self._runner.signature.name)
        self.description = settings.get("description", self._runner.signature.description)
        self.parameters: dict[str, Any] = self._runner.signature.schema
        """The JSON Schema of its arguments."""
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *arguments: P.args, **named: P.kwargs) -> R:
        result: R = self._runner.function(*arguments, **named)
        return result

    def __get__(self, instance: object, owner: type | None = None) -> "Tool[..., R]":
        if instance is None or not self._runner.is_method:
            return self
        return Tool(self._runner.function.__get__(instance, owner), **self._settings)

    def __repr__(self) -> str:
        return f"<Tool {self.name}>"

    def _plan(self) -> dict[str, Any]:
        if self._runner.is_method:
            raise TypeError(f"The tool `{self.name}` is a method. Take it from an instance.")
        definition = {it: getattr(self, it) for it in ("name", "description", "parameters")}
        return {
            "target": self._runner.key,
            "definition": definition,
            "needs_approval": self._settings.get("needs_approval", False),
            "read_only": self._settings.get("read_only", False),
            "retry_safe": self._settings.get("retry_safe", False),
            "timeout": seconds(self._settings.get("timeout")),
            "idle_timeout": seconds(self._settings.get("idle_timeout")),
        }


@overload
def tool(function: Callable[P, R], /, **settings: Unpack[ToolSettings]) -> Tool[P, R]: ...
@overload
def tool(**settings: Unpack[ToolSettings]) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(function: Callable[P, R] | None = None, /, **settings: Unpack[ToolSettings]) -> Any:
    """Makes a tool of a function: plain or async, and a generator if it streams its output.

    The schema comes from the type hints, and the descriptions from the docstring.

    Args:
        name: In place of the function's.
        description: In place of the docstring.
        needs_approval: A call must be approved, unless a rule allows it.
        read_only: A call changes nothing, so it may run beside other such calls.
        retry_safe: Running a call twice does no harm, so one that a crash cut is started again.
        timeout: Seconds, in place of the agent's `tool_timeout`.
        idle_timeout: The same, but each piece of output starts the time again.
    """
    if function is None:
        return lambda function: Tool(function, **settings)
    return Tool(function, **settings)


class _Unfit(Exception):
    """The arguments fit the schema, and pydantic refuses them all the same."""


class _Runner(Callback):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        self.is_method = list(inspect.signature(function).parameters)[:1] == ["self"]
        self.signature = Signature(function, ToolContext, self.is_method)
        self.notices_cancel = bool(self.signature.injected)

    def _begin(self, call: Call) -> Any:
        request = call.request()
        fields = {**request["run"], "call": call, "call_id": request["call_id"]}
        fields["workspace"] = request["workspace"]
        context = ToolContext._of(call, fields)
        try:
            arguments, named = self.signature.bind(request["arguments"], context)
        except ValidationError as error:
            faults = (f"{'.'.join(map(str, it['loc']))}: {it['msg']}" for it in error.errors())
            raise _Unfit("; ".join(faults)) from None
        return self.function(*arguments, **named)

    def _emit(self, call: Call, item: object) -> None:
        if isinstance(item, str):
            stream_output(call, item, None)
        elif isinstance(item, ToolOutputChunk):
            stream_output(call, item.text, item.metadata)
        else:
            raise TypeError(f"A tool yields str or ToolOutputChunk, not {type(item).__name__}.")

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        if value is None:
            return reply(call, "streamed")
        try:
            if isinstance(value, File):
                return reply(call, "streamed", (value.name, value.data))
            reply(call, {"text": text_of(value, call.request()["output_limit"])})
        except (TypeError, ValueError) as error:
            refuse(call, f"The tool ran, but its result cannot be passed on: {error}")

    def _fail(self, call: Call, error: BaseException) -> None:
        if isinstance(error, _Unfit):
            return reply(call, {"invalid_arguments": whole(str(error))})
        if isinstance(error, MissingSecret):
            return reply(call, {"missing_secret": whole(str(error))})
        log_failure(logging.INFO, f"The tool {self.signature.name} failed.", call, error)
        try:
            refuse(call, _described(error))
        except Exception:  # Its `__str__` is broken too.
            refuse(call, type(error).__name__)


def _described(error: BaseException) -> str:
    """A group's own message only counts what is in it."""
    if type(error).__name__.endswith("ExceptionGroup"):
        return "\n".join(map(_described, getattr(error, "exceptions", ())))
    return f"{type(error).__name__}: {error}".removesuffix(": ")
