"""Waiting for the native module's work, from a thread or from an asyncio loop."""

import asyncio
import itertools
import math
import time
import weakref
from typing import Any

from ._errors import error_of
from ._native import Job, Waker

_SIGNAL_CHECK = 0.05
"""Python handles Ctrl-C only between native calls, so none waits for longer than this."""


def wait_ready(job: Job, timeout: float = math.inf) -> bool:
    """Waits until the job has events or has ended. False if the time runs out first."""
    deadline = time.monotonic() + timeout
    while not job.wait(_SIGNAL_CHECK):
        if time.monotonic() >= deadline:
            return False
    return True


class _Listener:
    """The waits of one loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.waker = Waker()
        self.waits: dict[int, asyncio.Future[bool]] = {}
        loop.add_reader(self.waker.fileno(), self._on_readable)

    def _on_readable(self) -> None:
        for token in self.waker.drain():
            self.wake(token, True)

    def wake(self, token: int, is_ready: bool) -> None:
        waiting = self.waits.get(token)
        if waiting and not waiting.done():
            waiting.set_result(is_ready)


_listeners = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Listener]()
_tokens = itertools.count()


async def await_ready(job: Job, timeout: float = math.inf) -> bool:
    loop = asyncio.get_running_loop()
    listener = _listeners.get(loop) or _listeners.setdefault(loop, _Listener(loop))
    token = next(_tokens)
    job.listen(listener.waker, token)
    waiting: asyncio.Future[bool] = loop.create_future()
    listener.waits[token] = waiting
    timer = loop.call_later(timeout, listener.wake, token, False) if timeout < math.inf else None
    try:
        return await waiting
    finally:
        del listener.waits[token]
        if timer:
            timer.cancel()


def value_of(job: Job) -> Any:
    """What a job that has ended came to."""
    outcome = job.outcome()
    assert outcome is not None
    if "Err" in outcome:
        raise error_of(outcome["Err"])
    return outcome["Ok"]


def finish(job: Job) -> Any:
    """Waits for a job that has no events. If the wait is interrupted, so is the work."""
    try:
        wait_ready(job)
    finally:
        job.leave()
    return value_of(job)


async def afinish(job: Job) -> Any:
    try:
        await await_ready(job)
    finally:
        job.leave()
    return value_of(job)
