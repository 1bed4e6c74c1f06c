"""Conversations, in memory or in a store."""

import os
import threading
from collections.abc import AsyncGenerator, Generator, Iterable
from typing import TYPE_CHECKING, Any, Literal, overload

from typing_extensions import Self, Unpack

from . import _native
from ._encoding import Path, encode, refuse_unknown
from ._errors import describing
from ._input import InputRequest
from ._jobs import finish
from ._packets import apackets, packets, packing
from ._result import Message
from ._runner import Runner
from ._streams import Source, at_exit
from ._turn import Prompt, RunOptions, Turn, messages_of

if TYPE_CHECKING:
    from ._agent import Agent

_OPTIONS = [name for name in RunOptions.__annotations__ if name not in ("history", "resume")]


class Store:
    """An SQLite file, or a `postgres://` URL, that keeps conversations.

    It is opened at its first use and stays open until `close`, or until the process ends. Only one
    process can have a file open.
    """

    def __init__(self, place: Path) -> None:
        place = os.fspath(place)
        self._place = place if "://" in place else os.path.realpath(place)
        self._open()

    def _open(self) -> _native.Store:
        """Each process has one for each place."""
        key = (os.getpid(), self._place)
        with _lock, describing():
            return _stores.get(key) or _stores.setdefault(key, _native.Store(self._place))

    def close(self) -> None:
        """Lets go of it, for all of this process's sessions, until its next use."""
        finish(self._open().close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


_stores: dict[tuple[int, str], _native.Store] = {}
_lock = threading.Lock()


@at_exit.append
def _close_all() -> None:
    for (process, _), store in list(_stores.items()):
        if process == os.getpid():
            finish(store.close())


class ChatSession(Runner):
    """A conversation with one agent, which has one live turn at a time.

    A turn is kept however it ends. With no prompt, a run continues the turn that is paused, or that
    a crash interrupted; a new prompt cancels that turn.
    """

    def __init__(
        self, agent: "Agent", id: str | None, store: Store | None, history: Iterable[Message]
    ) -> None:
        self.agent = agent
        earlier = messages_of(history, "history")
        if store and earlier:
            raise TypeError("A store keeps the history itself, so it cannot be given one.")
        with describing():
            opened = store._open() if store else None
            self._native = _native.Session(agent._native, id, opened, encode(earlier))

    @property
    def session_id(self) -> str:
        return self._native.id

    @property
    def history(self) -> list[Message]:
        """The messages so far."""
        messages: list[Message] = finish(self._native.describe())["history"]
        return messages

    @property
    def pending(self) -> list[InputRequest]:
        """The calls that the paused turn waits on."""
        return [InputRequest(**it) for it in finish(self._native.describe())["pending"]]

    def delete(self) -> None:
        """Has the agent forget the conversation, or erases it from its store."""
        finish(self._native.delete())
        if self.agent._sessions.get(self.session_id) is self:
            del self.agent._sessions[self.session_id]

    def _source(self, prompt: Prompt | None, options: RunOptions) -> Source:
        refuse_unknown(options, _OPTIONS)
        turn = Turn(prompt, options, keeps_history=True)
        return self.agent._sourced(lambda key: self._native.start(key, turn.json, turn.files), turn)

    @overload
    def stream_packets(
        self,
        message: Prompt | None = None,
        transport: Literal["sse"] = "sse",
        **options: Unpack[RunOptions],
    ) -> Generator[str, None, None]: ...
    @overload
    def stream_packets(
        self, message: Prompt | None, transport: Literal["websocket"], **options: Unpack[RunOptions]
    ) -> Generator[dict[str, Any], None, None]: ...
    def stream_packets(
        self, message: Prompt | None = None, transport: str = "sse", **options: Unpack[RunOptions]
    ) -> Generator[Any, None, None]:
        """The next turn as SSE frames, or as event dicts for a WebSocket.

        A turn that fails ends with a `run_completed` that says why, and raises nothing. One
        that is refused raises `RequestError` in place of its first packet.
        """
        return packets(self.stream(message, **options), *packing(transport))

    @overload
    def astream_packets(
        self,
        message: Prompt | None = None,
        transport: Literal["sse"] = "sse",
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[str, None]: ...
    @overload
    def astream_packets(
        self, message: Prompt | None, transport: Literal["websocket"], **options: Unpack[RunOptions]
    ) -> AsyncGenerator[dict[str, Any], None]: ...
    def astream_packets(
        self, message: Prompt | None = None, transport: str = "sse", **options: Unpack[RunOptions]
    ) -> AsyncGenerator[Any, None]:
        """As `stream_packets`, for `async for`."""
        return apackets(self.astream(message, **options), *packing(transport))

    def __repr__(self) -> str:
        return f"<ChatSession {self.session_id}>"
