"""What tools and hooks know of their run."""

import json
import uuid
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from typing_extensions import Self

from ._callbacks import deps_of
from ._encoding import encode, whole
from ._errors import MissingSecret
from ._native import Call


class RunContext:
    """The run that a tool or a hook works for. The model can change none of it."""

    def __init__(self, fields: Mapping[str, Any], find_secret: Callable[[str], str]) -> None:
        self._find_secret = find_secret
        self.run_id: str = fields["run_id"]
        self.session_id: str | None = fields["session_id"]
        self.user: str | None = fields["user"]
        self.context: Any = fields["context"]
        """The JSON that the run's caller gave, such as the user's plan."""
        self.deps: Any = fields["deps"]
        """The run's `deps`, or else the agent's, or else those of the nearest agent above it."""

    def secret(self, name: str) -> str:
        """One of the user's secrets. It raises `MissingSecret` if they have none of that name."""
        try:
            return self._find_secret(name)
        except KeyError as error:
            raise MissingSecret(*error.args) from None

    @classmethod
    def for_test(
        cls,
        *,
        user: str | None = None,
        context: Any = None,
        secrets: Mapping[str, str] | None = None,
        deps: Any = None,
        workspace: str | Path | None = None,
    ) -> Self:
        """One with which a unit test can call a function, with no agent or model."""

        def find_secret(name: str) -> str:
            if not secrets or name not in secrets:
                raise KeyError(f"The run's user has no secret `{name}`.")
            return secrets[name]

        run_id = f"run_{uuid.uuid4().hex}"
        fields = {"run_id": run_id, "session_id": None, "user": user, "context": context}
        return cls({**fields, "deps": deps, "workspace": workspace}, find_secret)

    @classmethod
    def _of(cls, call: Call, fields: Mapping[str, Any]) -> Self:
        return cls({**fields, "deps": deps_of(call, fields["deps"])}, call.secret)


class ToolContext(RunContext):
    """A running call's link to its run. A tool gets it in a parameter that has this type hint."""

    def __init__(self, fields: Mapping[str, Any], find_secret: Callable[[str], str]) -> None:
        super().__init__(fields, find_secret)
        self._call: Call | None = fields.get("call")
        self.call_id: str = fields.get("call_id") or f"call_{uuid.uuid4().hex}"
        """It stays the same if the call is started again, so it can be an idempotency key."""
        self.workspace = Path(fields["workspace"]) if fields.get("workspace") else None
        """The run's private workspace, where its uploads are. Commands can make links in it."""
        self.recorded: list[dict[str, Any]] = []
        """In one from `for_test`, the `tool_output_delta` and `log` events that it was given."""

    @property
    def cancelled(self) -> bool:
        """Whether the run no longer waits for this call, after a cancel or a time-out."""
        return self._call is not None and self._call.is_over()

    def output(self, text: str, metadata: Any = None) -> None:
        """Streams a piece of output, as yielding it would."""
        if self._call:
            return stream_output(self._call, text, metadata)
        metadata = json.loads(encode(metadata))
        self.recorded.append({"type": "tool_output_delta", "text": text, "metadata": metadata})

    def log(
        self,
        title: str,
        content: str = "",
        level: Literal["debug", "info", "warn", "error"] = "info",
    ) -> None:
        """Emits a `log` event, which the model does not see."""
        if self._call:
            return self._call.log(encode([level, whole(title), whole(content)]))
        self.recorded.append({"type": "log", "level": level, "title": title, "content": content})


def stream_output(call: Call, text: str, metadata: Any) -> None:
    call.output(whole(text), None if metadata is None else encode(metadata))
