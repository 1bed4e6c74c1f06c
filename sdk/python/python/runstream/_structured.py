"""Checking an answer against the agent's `output` type while the model can still correct it."""

from typing import Any

from pydantic import TypeAdapter, ValidationError

from ._callbacks import Callback, Caller, reply
from ._native import Call

_ERRORS_SHOWN = 5


class Output:
    """An agent's `output` type."""

    def __init__(self, hint: Any) -> None:
        self.hint = hint
        self.adapter: TypeAdapter[Any] = TypeAdapter(hint)


class OutputValidator(Callback):
    """Runs what no JSON Schema holds, such as pydantic's validators."""

    def __init__(self, output: TypeAdapter[Any]) -> None:
        def validator(answer: str) -> str | None:
            try:
                output.validate_json(answer)
            except ValidationError as error:
                errors = error.errors(include_url=False)[:_ERRORS_SHOWN]
                return "; ".join(
                    f"at /{'/'.join(map(str, it['loc']))}: {it['msg']}" for it in errors
                )
            return None

        super().__init__(validator)

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        reply(call, value)
