"""Calls that wait for someone outside the run, and the decisions on them."""

from dataclasses import dataclass, field
from typing import Any, Literal


@dataclass(frozen=True)
class InputRequest:
    """A call that waits for a decision."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    """Exactly what the tool would be given."""
    reason: str
    """`approval`, or `question` or `client_tool`, which want an answer. A tool that asks gives
    `elicitation` or `authorization`."""
    rule: str | None = None
    """For an approval, the allow rule that "always" stands for."""
    caution: str | None = None
    """For an approval, why the call asks though a rule may seem to allow it."""
    message: str | None = None
    """What a tool that asks says to the user."""
    schema: dict[str, Any] | None = None
    """The JSON Schema of the form that it wants filled in."""
    url: str | None = None
    """The page that it wants the user to open."""
    state: str | None = field(default=None, repr=False)
    """Its own note of how far it has come."""


@dataclass(frozen=True, kw_only=True)
class PermissionRequest:
    """What a `permission` callback is asked about each call that no deny rule matches."""

    call_id: str
    tool: str
    arguments: dict[str, Any]
    context: Any
    """What the run's caller gave, such as who is logged in."""
    user: str | None = None
    by_rules: Literal["allow", "ask", "deny"]


@dataclass(frozen=True)
class Decision:
    """The reply to an `InputRequest`. Wherever one is taken, `True` approves and `False` denies."""

    _fields: dict[str, Any]

    @classmethod
    def approve(
        cls, *, arguments: dict[str, Any] | None = None, always: bool = False
    ) -> "Decision":
        """Runs the call, with other `arguments` if given. `always` also approves its `rule`."""
        return cls({"action": "approve", "arguments": arguments, "always": always})

    @classmethod
    def deny(cls, reason: str | None = None) -> "Decision":
        """Refuses the call. The model hears the reason."""
        return cls({"action": "deny", "reason": reason or None})

    @classmethod
    def cancel(cls) -> "Decision":
        """Dismisses an elicitation with neither a yes nor a no."""
        return cls({"action": "deny", "cancelled": True})

    @classmethod
    def answer(cls, output: Any) -> "Decision":
        """Answers a question, fills in a form, or gives a client tool's result."""
        return cls({"action": "answer", "output": output})

    @classmethod
    def fail(cls, error: str) -> "Decision":
        """Reports that a client tool failed."""
        return cls({"action": "answer", "output": error, "is_error": True})


def decided(decision: Decision | bool) -> dict[str, Any]:
    """Nothing else counts as true here: the text "no" must not approve a call."""
    if isinstance(decision, bool):
        decision = Decision.approve() if decision else Decision.deny()
    if not isinstance(decision, Decision):
        raise TypeError(f"A decision is True, False or a Decision, not {type(decision).__name__}.")
    return decision._fields
