"""Who decides on a call: the agent's callbacks, or else the person at the terminal or notebook."""

import sys
from typing import Any

from . import _native
from ._callbacks import Callback, Caller, reply
from ._encoding import encode
from ._guardrails import Block
from ._input import Decision, InputRequest, PermissionRequest, decided
from ._native import Call, Job
from ._render import has_color, is_notebook


class InputHandler(Callback):
    def _begin(self, call: Call) -> Any:
        return self.function(InputRequest(**call.request()))

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        if value is None:
            undecided = Decision.deny("The `on_input` callback gave no decision.")
            return reply(call, None if caller.pauses else decided(undecided))
        if isinstance(value, str) and call.request()["reason"] != "approval":
            value = Decision.answer(value)
        reply(call, decided(value))


class PermissionHandler(Callback):
    def _begin(self, call: Call) -> Any:
        return self.function(PermissionRequest(**call.request()))

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        if value is False or value == "deny":
            value = Block("The application does not permit this call.")
        if isinstance(value, Block):
            return reply(call, {"deny": value.reason})
        if value is not True and value not in (None, "allow", "ask"):
            raise TypeError('`permission` returns "allow", "ask", "deny", a Block or None.')
        reply(call, "allow" if value is True else value)


def ask_in_notebook(request: dict[str, Any]) -> dict[str, Any] | None:
    """`None` if this is no notebook, or one that is run with nobody at it."""
    if not is_notebook():
        return None
    shown = _native.describe_request(encode(request))
    try:
        if request["reason"] != "approval":
            answer = input(f"{shown}Your answer (nothing to decline): ").strip()
            declined = Decision.deny("The user declined to answer.")
            return decided(Decision.answer(answer) if answer else declined)
        choices = "Allow? y: once, a: always in this conversation, n and any reason: deny "
        while not (decision := _native.read_choice(input(shown + choices))):
            shown = ""
        return decision
    except (NotImplementedError, EOFError):
        return None


def ask_on_terminal(run: Job, request: dict[str, Any]) -> Job:
    """With no terminal, the job denies the call and names the rule that would allow it."""
    if sys.stdout and not sys.stdout.closed:
        sys.stdout.flush()
    return run.ask(encode(request), has_color(sys.stderr))
