"""Checks on the text that enters a run's log."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, overload

from ._callbacks import Callback, Caller, reply
from ._encoding import listed, whole
from ._native import Call

Stage: TypeAlias = Literal["input", "answer", "tool_output"]
Stages: TypeAlias = Stage | Iterable[Stage]


@dataclass(frozen=True)
class Block:
    """Stops some text or a call. The reason is logged, so it must not quote what it stops."""

    reason: str


Verdict: TypeAlias = str | Block | bool | None
Check: TypeAlias = Callable[[str], Verdict | Awaitable[Verdict]]


class _Check(Callback):
    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        if value is False:
            value = Block(f"`{getattr(self.function, '__name__', 'A check')}` refused it.")
        if value is None or value is True:
            reply(call, "pass")
        elif isinstance(value, str):
            reply(call, {"redact": whole(value)})
        elif isinstance(value, Block):
            reply(call, {"block": value.reason})
        else:
            raise TypeError("A guardrail returns None, True, False, a Block or other text.")


class Guardrail:
    """Blocks or redacts text. Make one with `guardrail`, `patterns` or `secrets`.

    It checks the stages in `on`, and the output of `tools`. With neither, it checks everything.
    """

    def __init__(
        self, on: Stages, tools: Iterable[str], check: Check | None = None, **matching: object
    ) -> None:
        self._check = None if check is None else _Check(check)
        self._plan = {
            "target": self._check and self._check.key,
            "on": [on] if isinstance(on, str) else list(on),
            "tools": listed(tools, "tools"),
            **matching,
        }

    @classmethod
    def patterns(
        cls,
        *patterns: str,
        block: str | None = None,
        replacement: str | None = None,
        on: Stages = (),
        tools: Iterable[str] = (),
    ) -> "Guardrail":
        """Redacts what these regular expressions match, or with `block`, blocks for that reason."""
        if not patterns:
            raise TypeError("Give at least one pattern.")
        return cls(on, tools, patterns=patterns, block=block, replacement=replacement)

    @classmethod
    def secrets(
        cls,
        *,
        block: str | None = None,
        replacement: str | None = None,
        on: Stages = (),
        tools: Iterable[str] = (),
    ) -> "Guardrail":
        """The same for the usual API keys, tokens and private keys."""
        return cls(on, tools, block=block, replacement=replacement)


@overload
def guardrail(check: Check, /, *, on: Stages = (), tools: Iterable[str] = ()) -> Guardrail: ...
@overload
def guardrail(*, on: Stages = (), tools: Iterable[str] = ()) -> Callable[[Check], Guardrail]: ...
def guardrail(check: Check | None = None, /, *, on: Stages = (), tools: Iterable[str] = ()) -> Any:
    """Makes a guardrail of a function, plain or async, that takes one whole text.

    It returns `None` or `True` to pass the text, other text to go on in its place, or `False` or a
    `Block` to stop it. An exception stops it too.
    """
    if check is None:
        return lambda check: Guardrail(on, tools, check)
    return Guardrail(on, tools, check)
