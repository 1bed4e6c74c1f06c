"""Where conversations outlast the process."""

import asyncio
import os
import threading
from typing import TYPE_CHECKING

from typing_extensions import Self

from . import _native
from ._callbacks import Caller
from ._encoding import Path
from ._errors import describing
from ._jobs import afinish, finish
from ._reader import at_exit
from ._records import AsyncRecords, Records

if TYPE_CHECKING:
    from ._agent import Agent


class Store(Records, AsyncRecords):
    """An SQLite file, or a `postgres://` URL, that keeps conversations and their users.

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

    def recover(self, agent: "Agent") -> None:
        """Has this process continue the agent's turns whose own process has died or shut down.

        It returns at once, and holds until the store is closed. Call it as each worker starts.
        """
        finish(self._recover(agent, Caller(pauses=True)))

    async def arecover(self, agent: "Agent") -> None:
        """As `recover`. The async tools of those turns run on the caller's loop."""
        caller = Caller(pauses=True)
        caller.loop = asyncio.get_running_loop()
        await afinish(self._recover(agent, caller))

    def _recover(self, agent: "Agent", caller: Caller) -> _native.Job:
        job = self._open().recover(agent._native, caller.key)
        caller.hold(agent)
        return job

    def close(self) -> None:
        """Lets go of it, for all of this process's sessions, until its next use."""
        finish(self._open().close())

    async def aclose(self) -> None:
        """As `close`, and leaves the loop free for tools that are finishing."""
        await afinish(self._open().close())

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
