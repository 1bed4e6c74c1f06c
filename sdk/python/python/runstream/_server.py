"""The durable server, with Python's tools in it."""

import asyncio
import logging
import os
import signal
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypedDict

from typing_extensions import Self

from . import _native
from ._callbacks import Caller, log
from ._encoding import Path, Seconds, encode, listed, refuse_unknown
from ._errors import describing
from ._jobs import afinish, await_ready, finish, value_of, wait_ready
from ._reader import at_exit

if TYPE_CHECKING:
    from ._agent import Agent


class Quota(TypedDict, total=False):
    """What each user may use in a window of `per`, which is a day by default."""

    tokens: int
    cost_usd: float
    runs: int
    per: Seconds | Literal["minute", "hour", "day", "week"]
    running: int


class Webhook(TypedDict):
    url: str
    secret_env: str
    """The environment variable that holds the secret to sign with."""


class ServerSettings(TypedDict, total=False):
    """Those of `[server]` in runstream.toml, and two more."""

    others: Iterable["Agent"]
    """More agents to serve, each under its name."""
    api_key: str
    """The key of the owner `default`."""
    listen: str
    store: Path
    workspace: Literal["private", "shared"]
    workspaces: Path
    keys: Mapping[str, str]
    allowed_origins: Iterable[str]
    allowed_hosts: Iterable[str]
    max_running: int
    max_queued: int
    max_connections: int
    max_crashes: int
    max_file_bytes: int
    quota: Quota
    webhooks: Mapping[str, Webhook]
    """By owner, which is `default` unless there are `keys`."""
    retention: Seconds
    heartbeat: Seconds
    client_timeout: Seconds
    shutdown_grace: Seconds


class Server:
    """A server that runs in the background until it is closed. `Agent.start_server` makes one."""

    url: str
    """Where it listens, with the port that was chosen if 0 was asked for."""

    def __init__(self, agent: "Agent", settings: ServerSettings) -> None:
        refuse_unknown(settings, ServerSettings.__annotations__)
        section = _in_seconds(settings)
        self._agents = [agent, *listed(section.pop("others", ()), "others")]
        self._caller, self._process = Caller(pauses=True), os.getpid()
        store, key = section.pop("store", None), section.pop("api_key", None)
        agents, verbose = [it._native for it in self._agents], log.isEnabledFor(logging.INFO)
        with describing():
            self._job = _native.serve(
                self._caller.key, agents, encode(section), store, key, verbose
            )

    def _listen(self) -> Self:
        self.url = finish(self._job.command('"describe"'))
        _serving.add(self)
        return self

    def close(self) -> None:
        """Gives running tools the grace period, and leaves unfinished runs for the next start."""
        _serving.discard(self)
        if self._process == os.getpid():
            self._job.cancel()
            finish(self._job)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _in_seconds(settings: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: object) -> object:
        if isinstance(value, Mapping):
            return _in_seconds(value)
        return value.total_seconds() if isinstance(value, timedelta) else value

    return {name: plain(value) for name, value in settings.items() if value is not None}


_serving: set[Server] = set()


@at_exit.append
def _close_all() -> None:
    for server in list(_serving):
        server.close()


@contextmanager
def _stopped_by_sigterm(server: Server) -> Iterator[None]:
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda *_: server._job.cancel())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def serve(server: Server) -> None:
    with _stopped_by_sigterm(server), server._listen(), suppress(KeyboardInterrupt):
        print(f"Listening on {server.url}", flush=True)
        wait_ready(server._job)


async def aserve(server: Server) -> None:
    server._caller.loop = asyncio.get_running_loop()
    with _stopped_by_sigterm(server):
        try:
            server.url = await afinish(server._job.command('"describe"'))
            print(f"Listening on {server.url}", flush=True)
            await await_ready(server._job)
        finally:
            server._job.cancel()
            await await_ready(server._job)
    value_of(server._job)
