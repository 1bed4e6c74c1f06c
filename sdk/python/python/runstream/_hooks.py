"""The application's functions that the loop asks at four points of a run.

A hook, plain or async, changes what it is given in place. An exception stops whatever was about to
happen.
"""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeAlias, TypedDict, TypeVar

from ._callbacks import Callback, Caller, Deps, refuse, reply
from ._context import RunContext
from ._encoding import listed, whole
from ._errors import MissingSecret
from ._native import Call
from ._result import Message, Usage

T = TypeVar("T")
Hook: TypeAlias = Callable[[T], T | Awaitable[T | None] | None]
RunFunction: TypeAlias = Callable[[RunContext], T | Awaitable[T]]


@dataclass(kw_only=True)
class _Point:
    _CHANGEABLE: ClassVar[tuple[str, ...]] = ()

    run: RunContext

    def __setattr__(self, name: str, value: object) -> None:
        """A change that would have no effect, such as one to a misspelt name, is an error."""
        is_first = name in self.__dataclass_fields__ and name not in vars(self)
        if not (is_first or name in self._CHANGEABLE or name.startswith("_")):
            raise AttributeError(f"A hook cannot set `{name}` of a {type(self).__name__}.")
        super().__setattr__(name, value)

    def _changes(self) -> dict[str, Any] | None:
        return {name: getattr(self, name) for name in self._CHANGEABLE} or None


@dataclass(kw_only=True)
class BeforeModel(_Point):
    """A model call that is about to be made. Changes hold for this step alone."""

    _CHANGEABLE = (
        "model",
        "instructions",
        "tools",
        "temperature",
        "max_output_tokens",
        "reasoning_effort",
        "tool_choice",
    )

    step: int
    messages: list[Message]
    usage: Usage
    """What the run has used so far."""
    model: str
    """The agent's own, or one of its `models`."""
    instructions: str
    tools: list[str]
    """The names of the agent's tools and sub-agents that are offered."""
    temperature: float | None
    max_output_tokens: int | None
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"] | None
    tool_choice: str


@dataclass(kw_only=True)
class BeforeTool(_Point):
    """A call that fits its tool's schema, and that no deny rule matches."""

    _CHANGEABLE = ("arguments",)

    call_id: str
    tool: str
    arguments: dict[str, Any]
    """If they are changed, the schema and the rules check them again."""
    permission: Literal["allow", "ask"]
    """What the rules and the earlier hooks make of the call."""

    def allow(self) -> None:
        """Lets it run without approval."""
        self._verdict: object = "allow"

    def ask(self) -> None:
        """Has it wait for approval."""
        self._verdict = "ask"

    def deny(self, reason: str) -> None:
        """Refuses it, and tells the model why. No later hook is asked."""
        self._verdict = {"deny": whole(reason)}

    def _changes(self) -> dict[str, Any]:
        return {"arguments": self.arguments, "verdict": getattr(self, "_verdict", None)}


@dataclass(kw_only=True)
class AfterTool(_Point):
    """The result of a call, before it is logged and the model sees it."""

    _CHANGEABLE = ("output", "files", "is_error")

    call_id: str
    tool: str
    arguments: dict[str, Any]
    output: str
    """The output, or the error's message."""
    files: list[dict[str, Any]]
    """Images and documents that go with it, as `tool_completed` has them."""
    is_error: bool

    def deny(self, reason: str) -> None:
        """Withholds the result, and tells the model why. No later hook is asked."""
        self._denial = whole(reason)

    def _changes(self) -> dict[str, Any]:
        return {**(super()._changes() or {}), "denial": getattr(self, "_denial", None)}


@dataclass(kw_only=True)
class AfterRun(_Point):
    """A run that is about to end."""

    status: Literal["completed", "failed", "cancelled"]
    stop_reason: str
    output: str
    error: dict[str, str] | None
    """Its `code` and `message`, if the run has failed."""
    usage: Usage


class HookSettings(TypedDict, total=False):
    instructions_fn: RunFunction[str]
    """Gives text to add to the instructions."""
    model_fn: RunFunction[str]
    """Names the agent's own model, or one of its `models`."""
    tools_fn: RunFunction[Iterable[str]]
    """Names the only tools and sub-agents to offer."""
    before_model: Hook[BeforeModel] | Iterable[Hook[BeforeModel]]
    before_tool: Hook[BeforeTool] | Iterable[Hook[BeforeTool]]
    after_tool: Hook[AfterTool] | Iterable[Hook[AfterTool]]
    after_run: Hook[AfterRun] | Iterable[Hook[AfterRun]]
    deps: Any
    """Live values for tools, hooks and sub-agents, such as a database pool. They are never stored."""


class _RunFunction(Callback):
    def _begin(self, call: Call) -> Any:
        return self.function(RunContext._of(call, call.request()["run"]))

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        is_list = isinstance(value, Iterable) and not isinstance(value, str)
        reply(call, list(value) if is_list else value)

    def _fail(self, call: Call, error: BaseException) -> None:
        if isinstance(error, MissingSecret):
            return refuse(call, str(error))
        super()._fail(call, error)


class _Hook(_RunFunction):
    def __init__(self, function: Callable[..., Any], kind: type[_Point]) -> None:
        super().__init__(function)
        self.kind = kind

    def _begin(self, call: Call) -> Any:
        fields = call.request()
        fields["run"] = RunContext._of(call, fields["run"])
        if "usage" in fields:
            fields["usage"] = Usage._read(fields["usage"])
        point = self.kind(**fields)

        def changes(returned: object) -> object:
            # Such as False, which must not be taken for consent.
            if returned is not None and returned is not point:
                raise TypeError("A hook changes what it is given in place, and returns None.")
            return point._changes()

        async def changes_after(work: Awaitable[object]) -> object:
            return changes(await work)

        returned = self.function(point)
        return changes_after(returned) if inspect.isawaitable(returned) else changes(returned)

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        reply(call, value)


class Hooks:
    """An agent's hooks. The native module knows them only by number, and while this is alive."""

    def __init__(self, given: Mapping[str, Any]) -> None:
        self._single: dict[str, Callback | Deps] = {
            name: _RunFunction(given[name])
            for name in ("instructions_fn", "model_fn", "tools_fn")
            if name in given
        }
        if "deps" in given:
            self._single["deps"] = Deps(given["deps"])
        self._lists = {
            name: [_Hook(it, kind) for it in _functions(given.get(name, ()), name)]
            for name, kind in _POINTS.items()
        }

    def plan(self) -> dict[str, Any]:
        lists = {name: [it.key for it in hooks] for name, hooks in self._lists.items()}
        return {**lists, **{name: it.key for name, it in self._single.items()}}


_POINTS: dict[str, type[_Point]] = {
    "before_model": BeforeModel,
    "before_tool": BeforeTool,
    "after_tool": AfterTool,
    "after_run": AfterRun,
}


def _functions(given: Any, name: str) -> list[Any]:
    return [given] if callable(given) else listed(given, name)
