"""Runs on a server."""

import os
import pathlib
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict, cast

from typing_extensions import Unpack

from . import _native
from ._callbacks import Caller
from ._encoding import Seconds, encode, listed, refuse_unknown, seconds
from ._errors import describing
from ._input import Decision
from ._jobs import afinish, finish
from ._reader import Source
from ._records import AsyncRecords, Filter, Records, listing
from ._render import StreamRenderer
from ._result import Json, Result
from ._runner import show
from ._session_stream import AsyncSessionStream, SessionStream
from ._streams import AsyncStream, Stream
from ._turn import Prompt, RunOptions, Turn, TurnOptions, decisions_of, messages_of

_DESTINATION = ("agent", "session_id", "on_busy", "idempotency_key")


class RemoteOptions(TurnOptions, total=False):
    agent: str
    session_id: str
    on_busy: Literal["queue", "reject", "steer", "interrupt"]
    idempotency_key: str


class TokenOptions(TypedDict, total=False):
    user: str
    agents: Iterable[str]
    """Those that the user may chat with. It can be left out if the server has only one."""
    session_id: str
    run_id: str
    scopes: Iterable[Literal["read", "send", "cancel", "approve"]]
    expires_in: Seconds


class _Connection:
    def __init__(
        self,
        url: str,
        *,
        api_key: str | None = None,
        timeout: Seconds | None = None,
        reconnect_delays: Iterable[Seconds] | None = None,
    ) -> None:
        """Does not connect yet.

        Args:
            api_key: A key or a token. By default the one in RUNSTREAM_API_KEY.
            timeout: How long the server may take to begin an answer: 15 seconds by default.
            reconnect_delays: The wait before each attempt: 1, 2, 4, 8 and 10 seconds by default.
        """
        delays = None if reconnect_delays is None else [seconds(it) for it in reconnect_delays]
        key = api_key or os.environ.get("RUNSTREAM_API_KEY", "").strip() or None
        self._settings = encode(
            {"url": url, "api_key": key, "timeout": seconds(timeout), "reconnect_delays": delays}
        )
        self._made: dict[int, _native.Client] = {}
        self._open()

    def _open(self) -> _native.Client:
        """A forked child cannot use its parent's connections."""
        with describing():
            known = self._made.get(os.getpid())
            return known or self._made.setdefault(os.getpid(), _native.Client(self._settings))

    def _request(self, request: object) -> _native.Job:
        with describing():
            return self._open().request(encode(request))

    def _start(self, prompt: Prompt | None, options: RemoteOptions) -> Source:
        refuse_unknown(options, RemoteOptions.__annotations__)
        rest: Json = {"agent": "default", **options}
        destination = {name: rest.pop(name, None) for name in _DESTINATION}
        if prompt is None and not rest.get("regenerate"):
            raise TypeError("Give a prompt, or a run to `regenerate`.")
        in_session = destination["session_id"] is not None or rest.get("edit") is not None
        turn = Turn(prompt, cast(RunOptions, rest), in_session, takes_uploads=True)
        files = [_content(name, data) for name, data in turn.files]
        return Source(
            start=lambda _: self._open().start(encode(destination), turn.json, files),
            pauses=turn.pauses,
            asks=not turn.pauses,
            cancels=False,
        )

    def _attach(self, run_id: str, after: int) -> Source:
        def start(_: Caller) -> _native.Job:
            return self._open().attach(run_id, after)

        return Source(start=start, pauses=False, asks=False, cancels=False)

    def astream(
        self, prompt: Prompt | None = None, **options: Unpack[RemoteOptions]
    ) -> AsyncStream:
        """Starts a run, and gives its events to `async for`."""
        return AsyncStream(self._start(prompt, options))

    async def arun(self, prompt: Prompt | None = None, **options: Unpack[RemoteOptions]) -> Result:
        """Starts a run, and awaits its end."""
        return await self.astream(prompt, **options).finish()

    def aattach(self, run_id: str, *, after: int = 0) -> AsyncStream:
        """The events of any run that follow `after`, for `async for`."""
        return AsyncStream(self._attach(run_id, after))

    def afollow(self, session_id: str, *, after: str | None = None) -> AsyncSessionStream:
        """All that happens in a session, for `async for`."""
        return AsyncSessionStream(self._open().follow(session_id, after), after)


def _content(name: str, data: bytes | None) -> tuple[str, bytes]:
    return (name, pathlib.Path(name).read_bytes() if data is None else data)


class Client(_Connection, Records):
    """A Runstream server. Its streams reconnect by themselves, and give each event once, in order.

    Leaving one does not stop its run: `cancel` does. The other methods give the HTTP API's JSON.
    """

    def stream(self, prompt: Prompt | None = None, **options: Unpack[RemoteOptions]) -> Stream:
        """Starts a run of `agent`, or the next turn of `session_id`, and gives its events."""
        return Stream(self._start(prompt, options))

    def run(self, prompt: Prompt | None = None, **options: Unpack[RemoteOptions]) -> Result:
        return self.stream(prompt, **options).finish()

    def run_live(
        self,
        prompt: Prompt | None = None,
        *,
        renderer: StreamRenderer | None = None,
        **options: Unpack[RemoteOptions],
    ) -> Result:
        return show(self.stream(prompt, **options), renderer)

    def attach(self, run_id: str, *, after: int = 0) -> Stream:
        """The events of any run, live or ended, that follow `after`. It waits through pauses."""
        return Stream(self._attach(run_id, after))

    def follow(self, session_id: str, *, after: str | None = None) -> SessionStream:
        """All that happens in a session: from its first turn, from `"current"`, or a cursor."""
        return SessionStream(self._open().follow(session_id, after), after)

    def _call(self, request: object) -> Json:
        return cast(Json, finish(self._request(request)))

    def agents(self) -> list[Json]:
        return cast(list[Json], self._call("agents"))

    def get_run(self, run_id: str) -> Json:
        return self._call({"run": run_id})

    def cancel(self, run_id: str) -> Json:
        return self._call({"cancel": run_id})

    def decide(self, run_id: str, decisions: Mapping[str, Decision | bool]) -> Json:
        return self._call({"decide": [run_id, decisions_of(decisions)]})

    def steer(self, run_id: str, prompt: Prompt) -> Json:
        return self._call({"steer": [run_id, messages_of(prompt)]})

    def create_session(
        self,
        agent: str = "default",
        *,
        id: str | None = None,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> Json:
        """With an `id` of your own, making the same session again changes nothing."""
        return self._call(_new_session(agent, id, user, metadata, context))

    def messages(self, session_id: str, **query: Filter) -> Json:
        """A page of one branch, oldest first, by `head`, `limit` and `cursor`."""
        return self._call(listing("messages", query, session_id))

    def get_session(self, session_id: str) -> Json:
        return self._call({"session": session_id})

    def switch(self, session_id: str, head: str | None) -> Json:
        """Has the next turn continue this run, or with `None`, begin a branch at the start."""
        return self._call({"update_session": [session_id, {"head": head}]})

    def rename(self, session_id: str, title: str) -> Json:
        return self._call({"update_session": [session_id, {"title": title}]})

    def fork(self, session_id: str, run_id: str | None = None) -> Json:
        """A new session that goes on from this finished run, by default the head."""
        return self._call({"fork": [session_id, run_id]})

    def withdraw(self, run_id: str, steering_id: int) -> Json:
        """Takes back steering that still waits. `cancel` takes back a queued turn."""
        return self._call({"withdraw": [run_id, steering_id]})

    def set_metadata(self, session_id: str, metadata: Mapping[str, Any]) -> Json:
        """Replaces all of the session's metadata."""
        return self._call({"update_session": [session_id, {"metadata": metadata}]})

    def create_token(self, **options: Unpack[TokenOptions]) -> Json:
        """A short-lived `token` for a browser: for one `user`, `session_id` or `run_id`."""
        return self._call(_new_token(options))


class AsyncClient(_Connection, AsyncRecords):
    """`Client`, with every request awaited."""

    stream = _Connection.astream
    run = _Connection.arun
    attach = _Connection.aattach
    follow = _Connection.afollow
    sessions = AsyncRecords.asessions
    runs = AsyncRecords.aruns
    usage = AsyncRecords.ausage
    delete_session = AsyncRecords.adelete_session
    delete_run = AsyncRecords.adelete_run
    upload = AsyncRecords.aupload
    delete_file = AsyncRecords.adelete_file
    set_secret = AsyncRecords.aset_secret
    secrets = AsyncRecords.asecrets
    delete_secret = AsyncRecords.adelete_secret
    erase_user = AsyncRecords.aerase_user

    async def _call(self, request: object) -> Json:
        return cast(Json, await afinish(self._request(request)))

    async def agents(self) -> list[Json]:
        return cast(list[Json], await self._call("agents"))

    async def get_run(self, run_id: str) -> Json:
        return await self._call({"run": run_id})

    async def cancel(self, run_id: str) -> Json:
        return await self._call({"cancel": run_id})

    async def decide(self, run_id: str, decisions: Mapping[str, Decision | bool]) -> Json:
        return await self._call({"decide": [run_id, decisions_of(decisions)]})

    async def steer(self, run_id: str, prompt: Prompt) -> Json:
        return await self._call({"steer": [run_id, messages_of(prompt)]})

    async def create_session(
        self,
        agent: str = "default",
        *,
        id: str | None = None,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        context: Any = None,
    ) -> Json:
        return await self._call(_new_session(agent, id, user, metadata, context))

    async def messages(self, session_id: str, **query: Filter) -> Json:
        return await self._call(listing("messages", query, session_id))

    async def get_session(self, session_id: str) -> Json:
        return await self._call({"session": session_id})

    async def switch(self, session_id: str, head: str | None) -> Json:
        return await self._call({"update_session": [session_id, {"head": head}]})

    async def rename(self, session_id: str, title: str) -> Json:
        return await self._call({"update_session": [session_id, {"title": title}]})

    async def fork(self, session_id: str, run_id: str | None = None) -> Json:
        return await self._call({"fork": [session_id, run_id]})

    async def withdraw(self, run_id: str, steering_id: int) -> Json:
        return await self._call({"withdraw": [run_id, steering_id]})

    async def set_metadata(self, session_id: str, metadata: Mapping[str, Any]) -> Json:
        return await self._call({"update_session": [session_id, {"metadata": metadata}]})

    async def create_token(self, **options: Unpack[TokenOptions]) -> Json:
        return await self._call(_new_token(options))


def _new_session(
    agent: str, id: str | None, user: str | None, metadata: Mapping[str, Any] | None, context: Any
) -> Json:
    new = {"agent": agent, "id": id, "user": user, "metadata": metadata, "context": context}
    return {"create_session": {name: it for name, it in new.items() if it is not None}}


def _new_token(options: TokenOptions) -> Json:
    refuse_unknown(options, TokenOptions.__annotations__)
    new: Json = {name: it for name, it in options.items() if it is not None}
    for name in new.keys() & {"agents", "scopes"}:
        new[name] = listed(new[name], name)
    if (life := seconds(new.get("expires_in"))) is not None:
        new["expires_in"] = round(life)
    return {"create_token": new}
