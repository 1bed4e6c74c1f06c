"""All that happens in a session, as one stream."""

import json
import math
from collections import deque
from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, cast, overload

from typing_extensions import Self

from ._jobs import await_ready, value_of, wait_ready
from ._native import Event, Job, SessionReader
from ._packets import Packer, Transport
from .events import AnyEvent


@dataclass(frozen=True)
class SessionChange:
    """An entry of a session's stream that is in no run's log."""

    type: Literal["session_updated", "turn_started", "session_deleted"]
    payload: dict[str, Any]
    """`session` and `waiting`; or `run`; or nothing."""


SessionEvent: TypeAlias = SessionChange | AnyEvent
_CHANGES = ("session_updated", "turn_started", "session_deleted")


@dataclass(frozen=True)
class _Entry:
    cursor: str
    text: str

    def to_json(self) -> str:
        return self.text

    def to_dict(self) -> dict[str, Any]:
        return cast(dict[str, Any], json.loads(self.text))

    def event(self) -> SessionEvent:
        fields = self.to_dict()
        if fields["type"] in _CHANGES:
            return SessionChange(fields.pop("type"), fields)
        return cast(AnyEvent, Event(fields))


class _Follower:
    cursor: str | None
    """That of the last entry given. A new stream with it as `after` goes on from there."""

    def __init__(self, reader: SessionReader, after: str | None) -> None:
        self.cursor = after
        self._reader: SessionReader | None = reader
        self._ready: deque[_Entry] = deque()
        self._job: Job | None = None

    def _batch(self) -> Job | None:
        """The wait for more entries. It is kept through a time-out, so that none is lost."""
        if self._reader and not self._job and not self._ready:
            self._job = self._reader.next()
        return self._job

    def _receive(self, job: Job) -> None:
        if job is not self._job:  # The stream was closed meanwhile.
            return
        reader, self._reader, self._job = self._reader, None, None
        self._ready.extend(_Entry(*pair) for pair in value_of(job))
        self._reader = reader if self._ready else None

    def _pop(self) -> _Entry:
        entry = self._ready.popleft()
        self.cursor = entry.cursor
        return entry

    def _packet(self, packer: Packer) -> Any:
        if not self._ready:
            return packer.heartbeat
        entry = self._pop()
        return packer.pack(entry.cursor, entry)

    def close(self) -> None:
        """Stops following. It stops no turn."""
        job, self._job, self._reader = self._job, None, None
        self._ready.clear()
        if job:
            job.leave()


class SessionStream(_Follower):
    """A session's changes and the events of its turns. It ends when the session is deleted."""

    def _fill(self, timeout: float = math.inf) -> bool:
        """False at the end. After a time-out it is true, and no entry is ready."""
        if (job := self._batch()) and wait_ready(job, timeout):
            self._receive(job)
        return self._reader is not None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> SessionEvent:
        if not self._fill():
            raise StopIteration
        return self._pop().event()

    @overload
    def packets(self, transport: Literal["sse"] = "sse") -> Generator[str, None, None]: ...
    @overload
    def packets(self, transport: Literal["websocket"]) -> Generator[dict[str, Any], None, None]: ...
    def packets(self, transport: Transport = "sse") -> Generator[Any, None, None]:
        """The entries as SSE frames with their cursors, or as dicts for a WebSocket."""
        return self._packets(Packer(transport))

    def _packets(self, packer: Packer) -> Generator[Any, None, None]:
        with self:
            while self._fill(packer.silence):
                yield self._packet(packer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncSessionStream(_Follower):
    """The same as `SessionStream`, for `async for` and `async with`."""

    async def _fill(self, timeout: float = math.inf) -> bool:
        if (job := self._batch()) and await await_ready(job, timeout):
            self._receive(job)
        return self._reader is not None

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> SessionEvent:
        if not await self._fill():
            raise StopAsyncIteration
        return self._pop().event()

    @overload
    def packets(self, transport: Literal["sse"] = "sse") -> AsyncGenerator[str, None]: ...
    @overload
    def packets(self, transport: Literal["websocket"]) -> AsyncGenerator[dict[str, Any], None]: ...
    def packets(self, transport: Transport = "sse") -> AsyncGenerator[Any, None]:
        """The entries as SSE frames with their cursors, or as dicts for a WebSocket."""
        return self._packets(Packer(transport))

    async def _packets(self, packer: Packer) -> AsyncGenerator[Any, None]:
        async with self:
            while await self._fill(packer.silence):
                yield self._packet(packer)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
