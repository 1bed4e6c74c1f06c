"""Conversations, in memory or in a store."""

import asyncio
from collections.abc import AsyncGenerator, Generator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal, cast, overload

from typing_extensions import Unpack

from ._callbacks import Caller
from ._encoding import encode, refuse_unknown
from ._errors import ConfigError, describing
from ._input import Decision, InputRequest
from ._jobs import afinish, finish
from ._native import Job, MemorySession, StoredSession
from ._packets import Transport
from ._reader import Source
from ._result import Json, Message
from ._runner import Runner
from ._session_stream import AsyncSessionStream, SessionStream
from ._store import Store
from ._streams import AsyncStream, Stream
from ._turn import Prompt, RunOptions, Turn, decisions_of, messages_of

if TYPE_CHECKING:
    from ._agent import Agent

_OPTIONS = [name for name in RunOptions.__annotations__ if name not in ("history", "resume")]
# Another process may continue a stored turn, and would have neither its secrets nor its deps.
_STORED_OPTIONS = [name for name in _OPTIONS if name not in ("user", "secrets", "deps")]


class ChatSession(Runner):
    """A conversation with one agent: a tree of turns, of which one is live at a time.

    A turn is kept however it ends. With no prompt, a run continues the turn that is paused, or that
    a crash interrupted; a new prompt cancels a paused turn. `Agent.chat_session` makes one.
    """

    def __init__(
        self,
        agent: "Agent",
        native: MemorySession | StoredSession,
        store: Store | None = None,
        detach: bool = False,
    ) -> None:
        self.agent = agent
        self._native, self._store, self._detach = native, store, detach

    @property
    def session_id(self) -> str:
        return self._native.id

    @property
    def history(self) -> list[Message]:
        """The messages of the current branch."""
        return cast(list[Message], self._call("history"))

    @property
    def pending(self) -> list[InputRequest]:
        """The calls that the unfinished turn waits on."""
        return [InputRequest(**it) for it in self._call("pending")]

    def info(self) -> Json:
        """Its `id`, `agent`, `title`, `head` and `active_run_id`.

        A stored one also has `user` and `metadata`.
        """
        return cast(Json, self._call("info"))

    async def ainfo(self) -> Json:
        return cast(Json, await self._acall("info"))

    def runs(self) -> list[Json]:
        """The turns of every branch, oldest first, each with its `id` and its `parent`."""
        return cast(list[Json], self._call("runs"))

    async def aruns(self) -> list[Json]:
        return cast(list[Json], await self._acall("runs"))

    def switch(self, head: str | None) -> None:
        """Has the next turn continue this run, or with `None`, begin a branch at the start."""
        self._call({"switch": head})

    async def aswitch(self, head: str | None) -> None:
        await self._acall({"switch": head})

    def rename(self, title: str) -> None:
        self._call({"rename": title})

    async def arename(self, title: str) -> None:
        await self._acall({"rename": title})

    def set_metadata(self, metadata: Mapping[str, Any]) -> None:
        """Replaces all of a stored session's metadata."""
        self._call({"set_metadata": metadata})

    async def aset_metadata(self, metadata: Mapping[str, Any]) -> None:
        await self._acall({"set_metadata": metadata})

    def fork(self, run_id: str | None = None) -> "ChatSession":
        """A new session that goes on from this finished run, by default the head."""
        native, job = self._fork(run_id)
        return self._forked(finish(job), native)

    async def afork(self, run_id: str | None = None) -> "ChatSession":
        native, job = self._fork(run_id)
        return self._forked(await afinish(job), native)

    def _fork(self, run_id: str | None) -> tuple[MemorySession | None, Job]:
        if isinstance(self._native, MemorySession):
            return self._native.fork(self.agent._cache, run_id)
        return None, self._native.fork(run_id)

    def _forked(self, session_id: str, native: MemorySession | None) -> "ChatSession":
        if native:
            return self.agent._sessions.setdefault(session_id, ChatSession(self.agent, native))
        user = self._stored().user
        return self.agent.chat_session(
            session_id, store=self._store, user=user, detach=self._detach
        )

    def delete(self) -> None:
        """Has the agent forget the conversation, or erases it from its store."""
        self._call("delete")
        self._forget()

    async def adelete(self) -> None:
        await self._acall("delete")
        self._forget()

    def _forget(self) -> None:
        if self.agent._sessions.get(self.session_id) is self:
            del self.agent._sessions[self.session_id]

    # What follows needs a store, and reaches the unfinished turn in whichever process it runs.

    def cancel(self) -> None:
        """Tells the unfinished turn to stop, if there is one."""
        self._call("cancel")

    async def acancel(self) -> None:
        await self._acall("cancel")

    def steer(self, prompt: Prompt) -> None:
        """Sends a message into the unfinished turn, to join at its next step."""
        self._call({"steer": messages_of(prompt)})

    async def asteer(self, prompt: Prompt) -> None:
        await self._acall({"steer": messages_of(prompt)})

    def decide(self, decisions: Mapping[str, Decision | bool]) -> None:
        """Decides pending calls, by their ids. The turn goes on with nobody reading it."""
        self._call({"decide": decisions_of(decisions)})

    async def adecide(self, decisions: Mapping[str, Decision | bool]) -> None:
        await self._acall({"decide": decisions_of(decisions)})

    def attach(self, run_id: str | None = None, *, after: int = 0) -> Stream:
        """The events of a turn that follow `after`: by default the unfinished one, or the head.

        It waits through pauses, and leaving it stops nothing.
        """
        return Stream(self._attach(run_id, after))

    def aattach(self, run_id: str | None = None, *, after: int = 0) -> AsyncStream:
        return AsyncStream(self._attach(run_id, after))

    def follow(self, *, after: str | None = None) -> SessionStream:
        """All that happens in the session: from its first turn, from `"current"`, or a cursor."""
        return SessionStream(self._stored().follow(after), after)

    def afollow(self, *, after: str | None = None) -> AsyncSessionStream:
        return AsyncSessionStream(self._stored().follow(after), after)

    def _stored(self) -> StoredSession:
        if isinstance(self._native, MemorySession):
            raise ConfigError("This needs a session with a `store`. Read the turn's own stream.")
        return self._native

    def _held(self, job: Job, caller: Caller) -> Job:
        caller.hold(self.agent)
        return job

    def _request(self, request: object, loop: asyncio.AbstractEventLoop | None) -> Job:
        with describing():
            if isinstance(self._native, MemorySession):
                return self._native.request(encode(request))
            caller = Caller(pauses=True)
            caller.loop = loop
            return self._held(self._native.request(caller.key, encode(request)), caller)

    def _call(self, request: object) -> Any:
        return finish(self._request(request, None))

    async def _acall(self, request: object) -> Any:
        return await afinish(self._request(request, asyncio.get_running_loop()))

    def _attach(self, run_id: str | None, after: int) -> Source:
        stored = self._stored()

        def start(caller: Caller) -> Job:
            return self._held(stored.attach(caller.key, run_id, after), caller)

        return Source(
            start=start, pauses=True, asks=False, cancels=False, output=self.agent._output
        )

    def _source(self, prompt: Prompt | None, options: RunOptions) -> Source:
        is_stored = not isinstance(self._native, MemorySession)
        refuse_unknown(options, _STORED_OPTIONS if is_stored else _OPTIONS)
        turn = Turn(prompt, options, keeps_history=True, takes_uploads=is_stored)

        def start(caller: Caller) -> Job:
            if isinstance(self._native, MemorySession):
                return self._native.start(caller.key, turn.json, turn.files)
            job = self._native.start(caller.key, turn.json, turn.files, self._detach)
            return self._held(job, caller)

        return replace(self.agent._sourced(start, turn), cancels=not self._detach)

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
        self,
        message: Prompt | None = None,
        transport: Transport = "sse",
        **options: Unpack[RunOptions],
    ) -> Generator[Any, None, None]:
        """The next turn as SSE frames, or as event dicts for a WebSocket.

        A turn that fails ends with a `run_completed` that says why, and raises nothing. One
        that is refused raises `RequestError` in place of its first packet.
        """
        return self.stream(message, **options).packets(transport)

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
        self,
        message: Prompt | None = None,
        transport: Transport = "sse",
        **options: Unpack[RunOptions],
    ) -> AsyncGenerator[Any, None]:
        """As `stream_packets`, for `async for`."""
        return self.astream(message, **options).packets(transport)

    def __repr__(self) -> str:
        return f"<ChatSession {self.session_id}>"
