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

    def __init__(self, given: Mapping[str, Any], find_secret: Callable[[str], str]) -> None:
        self._find_secret = find_secret
        self.run_id: str = given["run_id"]
        self.session_id: str | None = given["session_id"]
        self.user: str | None = given["user"]
        self.context: Any = given["context"]
        """The JSON that the run's caller gave, such as the user's plan."""
        self.fields: dict[str, Any] = given["fields"]
        """What the front end sent beside its messages. A browser can write anything here."""
        self.deps: Any = given["deps"]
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
        fields: Mapping[str, Any] | None = None,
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
        given = {"run_id": run_id, "session_id": None, "user": user, "context": context}
        more = {"fields": dict(fields or {}), "deps": deps, "workspace": workspace}
        return cls({**given, **more}, find_secret)

    @classmethod
    def _of(cls, call: Call, given: Mapping[str, Any]) -> Self:
        return cls({**given, "deps": deps_of(call, given["deps"])}, call.secret)


class ToolContext(RunContext):
    """A running call's link to its run. A tool gets it in a parameter that has this type hint."""

    def __init__(self, given: Mapping[str, Any], find_secret: Callable[[str], str]) -> None:
        super().__init__(given, find_secret)
        self._call: Call | None = given.get("call")
        self.call_id: str = given.get("call_id") or f"call_{uuid.uuid4().hex}"
        """It stays the same if the call is started again, so it can be an idempotency key."""
        self.workspace = Path(given["workspace"]) if given.get("workspace") else None
        """The run's private workspace, where its uploads are. Commands can make links in it."""
        self.recorded: list[dict[str, Any]] = []
        """In one from `for_test`, the events that `output`, `data` and `log` would have emitted."""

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

    def data(
        self, name: str, value: Any, *, id: str | None = None, transient: bool = False
    ) -> None:
        """Emits a `data` event: a value for the front end to draw, which the model does not see.

        Later data with the same `name` and `id` takes its place. Transient data is in no message.
        """
        data = encode({"name": whole(name), "value": value, "id": id, "transient": transient})
        if self._call:
            return self._call.data(data)
        self.recorded.append({"type": "data", **json.loads(data)})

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
