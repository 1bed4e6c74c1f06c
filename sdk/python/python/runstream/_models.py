"""A model with settings of its own, and the scripted model for tests."""

import base64
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

from typing_extensions import Self

from ._callbacks import Callback, Caller, refuse, reply
from ._encoding import Seconds, encode, seconds
from ._native import Call
from ._result import Message
from ._sources import Source


@dataclass(frozen=True)
class Model:
    """A model that needs more than its name, which is written `PROVIDER:NAME`."""

    name: str
    base_url: str | None = field(default=None, kw_only=True, repr=False)
    api_key: str | None = field(default=None, kw_only=True, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, kw_only=True, repr=False)
    api_key_secret: str | None = field(default=None, kw_only=True)
    """The name of the secret of each run's user that is the key."""
    headers_secret: Mapping[str, str] = field(default_factory=dict, kw_only=True)
    """Headers, each with the name of the user's secret that is its value."""
    context_window: int | None = field(default=None, kw_only=True)
    price: tuple[float, float] | None = field(default=None, kw_only=True)
    """US dollars for a million input tokens, and for a million output tokens."""
    fees: Mapping[str, float] = field(default_factory=dict, kw_only=True)
    """With `price`: US dollars for each `web_search`, `code_execution` and `image`."""
    profile: Mapping[str, Any] | None = field(default=None, kw_only=True)
    """Corrects what the model is believed to take, with the keys of `profile` under `[models]`."""
    first_token_timeout: Seconds | None = field(default=None, kw_only=True)
    idle_timeout: Seconds | None = field(default=None, kw_only=True)


class Reply:
    """One response of a `Script`, in the order in which it is built."""

    def __init__(self) -> None:
        self._moves: list[object] = []

    def _then(self, move: object) -> Self:
        self._moves.append(move)
        return self

    def text(self, text: str) -> Self:
        """Adds text, streamed word by word."""
        return self._then({"text": text})

    def deltas(self, *pieces: str) -> Self:
        """Adds text, streamed in exactly these pieces."""
        return self._then({"deltas": pieces})

    def reasoning(self, text: str) -> Self:
        return self._then({"reasoning": text})

    def call(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> Self:
        """Adds a call. Arguments that are a string go as they are, and need not be JSON."""
        written = arguments if isinstance(arguments, str) else encode(arguments or {})
        return self._then({"call": [tool, written]})

    def cite(self, words: str, source: Source) -> Self:
        """Cites a source for these words of the text so far, or for all of it if they are empty."""
        return self._then({"cite": [words, vars(source)]})

    def search(self, query: str, *found: Source) -> Self:
        """Adds a web search that the provider ran, and what it found."""
        return self._then({"search": [query, [vars(source) for source in found]]})

    def file(self, media_type: str, content: bytes) -> Self:
        """Adds a file that the model made, such as an image."""
        data = base64.b64encode(content).decode()
        return self._then({"file": {"media_type": media_type, "data": data}})

    def usage(self, input_tokens: int, output_tokens: int) -> Self:
        """Reports usage. Without it, the loop estimates."""
        return self._then({"usage": [input_tokens, output_tokens]})

    def wait(self, time: Seconds) -> Self:
        """Is silent for a while."""
        return self._then({"wait": seconds(time)})

    def hang(self) -> Self:
        """Is silent until the run is stopped."""
        return self._then("hang")

    def finish(self, finish: Literal["stop", "length", "refusal"]) -> Self:
        return self._then({"finish": finish})

    def fail(self, code: str, message: str) -> Self:
        """Ends with an error, whose code is such as `server`, `rate_limited` or `auth`."""
        return self._then({"fail": [code, message]})

    def cut(self) -> Self:
        """Stops with no ending, as a cut connection does."""
        return self._then("cut")


@dataclass(frozen=True, kw_only=True)
class ScriptRequest:
    """One request that a `Script` received."""

    instructions: str
    messages: list[Message]
    tools: list[dict[str, Any]]


class Script:
    """A model that gives prepared replies, one for each request, and records what it was asked.

    Args:
        respond: Works out a reply from the request, once the prepared ones are used up.
        name: The model's name in events.
        price: US dollars for a million tokens.
    """

    def __init__(
        self,
        respond: Callable[[ScriptRequest], Reply | str] | None = None,
        *,
        name: str = "script",
        price: float | None = None,
    ) -> None:
        self._player = _Player(respond)
        self._plan = {"script": {"target": self._player.key, "name": name, "price": price}}
        self.requests = self._player.requests
        """The requests so far, oldest first."""

    def says(self, text: str) -> Self:
        return self.reply(Reply().text(text))

    def calls(self, tool: str, arguments: Mapping[str, Any] | str | None = None) -> Self:
        return self.reply(Reply().call(tool, arguments))

    def fails(self, code: str, message: str) -> Self:
        return self.reply(Reply().fail(code, message))

    def reply(self, reply: Reply) -> Self:
        self._player.replies.append(reply)
        return self


class _Player(Callback):
    def __init__(self, respond: Callable[[ScriptRequest], Reply | str] | None) -> None:
        super().__init__(respond or (lambda _: None))
        self.replies: deque[Reply] = deque()
        self.requests: list[ScriptRequest] = []
        self._lock = threading.Lock()

    def _begin(self, call: Call) -> Any:
        request = ScriptRequest(**call.request())
        with self._lock:
            self.requests.append(request)
            prepared = self.replies.popleft() if self.replies else None
        return prepared or self.function(request)

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        if value is None:
            return refuse(call, f"The script has no reply for request {len(self.requests)}.")
        reply(call, (Reply().text(value) if isinstance(value, str) else value)._moves)


AnyModel: TypeAlias = str | Model | Script


def plan_of(model: AnyModel) -> Mapping[str, Any]:
    if isinstance(model, str):
        return {"named": model}
    if isinstance(model, Script):
        return model._plan
    if not isinstance(model, Model):
        raise TypeError(f"A model is a name, a Model or a Script, not {type(model).__name__}.")
    times = {
        name: seconds(getattr(model, name)) for name in ("first_token_timeout", "idle_timeout")
    }
    return {"http": vars(model) | times}
