"""What a run is asked to do."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypedDict

from ._encoding import Path, Seconds, encode, listed, seconds, whole
from ._input import Decision, decided
from ._result import Message, Result

Prompt: TypeAlias = str | Sequence[Message]
_LOGGED = ("max_steps", "budget", "instructions", "model", "tools")


@dataclass(frozen=True)
class File:
    """Text, an image or a PDF that is in no file: an attachment, or a tool's result."""

    name: str
    data: bytes = field(repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.data, str):
            raise TypeError("A File's data is bytes. Give it `text.encode()`.")


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits that end a run with `BudgetExceeded`. Sub-agents count towards them."""

    tokens: int | None = None
    cost_usd: float | None = None
    time: Seconds | None = None
    """Working time, without pauses and waits for input."""


class TurnOptions(TypedDict, total=False):
    """What a turn takes beside its prompt, in this process and on a server alike."""

    files: Iterable[Path | File | Mapping[str, Any]]
    history: Iterable[Message]
    context: Any
    fields: Mapping[str, Any]
    user: str
    instructions: str
    model: str
    tools: Iterable[str]
    max_steps: int
    budget: Budget
    pause: bool
    edit: str
    regenerate: str


class RunOptions(TurnOptions, total=False):
    """What any way of running an agent takes beside its prompt."""

    secrets: Mapping[str, str]
    deps: Any
    resume: Result | Mapping[str, Any]
    decisions: Mapping[str, Decision | bool]


def messages_of(prompt: Prompt | Iterable[Message], name: str = "prompt") -> list[Message]:
    if isinstance(prompt, str) and name == "prompt":
        prompt = [{"role": "user", "content": prompt}]
    if isinstance(prompt, Result):
        raise TypeError(f"`{name}` takes messages. Give it the result's `history`.")
    if name == "prompt" and not isinstance(prompt, Iterable):
        raise TypeError(f"A prompt is text or a list of messages, not {type(prompt).__name__}.")
    return [_message(message) for message in listed(prompt, name)]


def _message(message: object) -> Message:
    if isinstance(message, Mapping) and "parts" in message:
        return dict(message)
    if isinstance(message, Mapping) and isinstance(message.get("content"), str):
        text = {"type": "text", "text": whole(message["content"])}
        return {"role": message.get("role"), "parts": [text]}
    raise TypeError('A message is a dict with a "role", and a "content" string or "parts".')


def budget_of(given: object) -> Budget:
    if given is not None and not isinstance(given, Budget):
        raise TypeError("`budget` takes a Budget, such as Budget(tokens=10_000).")
    return given or Budget()


def decisions_of(decisions: Mapping[str, Decision | bool]) -> list[dict[str, Any]]:
    return [{"call_id": call_id, **decided(it)} for call_id, it in decisions.items()]


class Turn:
    """A prompt and its options, checked. With no prompt, it continues or regenerates a run."""

    def __init__(
        self,
        prompt: Prompt | None,
        options: RunOptions,
        keeps_history: bool,
        takes_uploads: bool = False,
    ) -> None:
        given = {name for name, value in options.items() if value is not None}
        _check_together(prompt is not None, given, keeps_history)
        self.pauses = options.get("pause", prompt is None and "regenerate" not in given)
        self.deps = options.get("deps")
        files = listed(options.get("files") or (), "files")
        uploads = [it["id"] for it in files if isinstance(it, Mapping)]
        if uploads and not takes_uploads:
            raise TypeError("An upload goes to a `Client`, or to a session with a `store`.")
        self.files = [
            (it.name, it.data) if isinstance(it, File) else (os.fspath(it), None)
            for it in files
            if not isinstance(it, Mapping)
        ]
        history = messages_of(options.get("history") or (), "history")
        messages = None if prompt is None else messages_of(prompt)
        if messages and not keeps_history:
            # The user's messages at the end of a conversation are this turn's input.
            said = max(
                (at + 1 for at, it in enumerate(messages) if it["role"] != "user"), default=0
            )
            history, messages = history + messages[:said], messages[said:]
        if files and not messages:
            raise TypeError("`files` need a user's message to go with.")
        self.json = encode(
            {
                "input": messages,
                "edit": options.get("edit"),
                "regenerate": options.get("regenerate"),
                "uploads": uploads,
                "history": history,
                "resume": _checkpoint(options.get("resume")),
                "decisions": decisions_of(options.get("decisions") or {}),
                "context": options.get("context"),
                "user": options.get("user"),
                "secrets": _secrets(options.get("secrets") or {}),
                "options": _logged(options),
                "fields": _fields(options.get("fields")),
            }
        )


def _check_together(has_prompt: bool, given: set[str], keeps_history: bool) -> None:
    if "regenerate" in given:
        wrong = sorted(given - {"regenerate", "pause", "secrets", "deps", "fields", *_LOGGED})
        if has_prompt or wrong:
            what = "prompt" if has_prompt else f"`{wrong[0]}`"
            raise TypeError(f"`regenerate` answers the same input again, so it takes no {what}.")
    elif has_prompt:
        if given & {"resume", "decisions"}:
            raise TypeError("A run that is continued takes no prompt. Steer it instead.")
    elif "edit" in given:
        raise TypeError("`edit` needs the new prompt.")
    else:
        # A session keeps the secrets of its paused turn, and a checkpoint holds none.
        again = {"deps"} if keeps_history else {"deps", "secrets"}
        wrong = sorted(given - {"pause", "resume", "decisions"} - again)
        if wrong or not (keeps_history or "resume" in given):
            kept = f" A run that is continued keeps its `{wrong[0]}`." if wrong else ""
            raise TypeError(f"Give a prompt, or a run to `resume`.{kept}")


def _checkpoint(run: Result | Mapping[str, Any] | None) -> Mapping[str, Any] | None:
    if isinstance(run, Result) and run.checkpoint is None:
        raise TypeError(f"The run is {run.status} and has no checkpoint to resume from.")
    return run.checkpoint if isinstance(run, Result) else run


def _secrets(given: Mapping[str, str]) -> dict[str, str]:
    """Checked here, since a later error could quote a value."""
    if not isinstance(given, Mapping) or not all(isinstance(it, str) for it in given.values()):
        raise TypeError("`secrets` takes a dict of names and strings.")
    return {name: whole(value) for name, value in given.items()}


def _fields(given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    if not isinstance(given, Mapping | None):
        raise TypeError("A run's `fields` are a dict of what its front end sent.")
    return None if given is None else dict(given)


def _logged(options: RunOptions) -> dict[str, Any]:
    """The options that `run_started` holds, other than `fields`."""
    budget, tools = budget_of(options.get("budget")), options.get("tools")
    time = seconds(budget.time)
    limits = {"tokens": budget.tokens, "cost_usd": budget.cost_usd}
    limits["time_ms"] = None if time is None else round(time * 1000)
    if not isinstance(options.get("model"), str | None):
        raise TypeError("A run's `model` is the name of one of the agent's `models`.")
    names = None if tools is None else listed(tools, "tools")
    if not all(isinstance(name, str) for name in names or ()):
        raise TypeError("A run's `tools` are the names of some of the agent's.")
    checked = {"budget": limits, "tools": names}
    return {**{name: options.get(name) for name in _LOGGED}, **checked}
