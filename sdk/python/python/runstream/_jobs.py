"""Waiting for the native module's work, from a thread or from an asyncio loop."""

import asyncio
import itertools
import math
import time
import weakref
from typing import Any

from ._errors import error_of
from ._native import Bell, Job

_SIGNAL_CHECK = 0.05
"""Python handles Ctrl-C only between native calls, so none waits for longer than this."""


def news(job: Job, timeout: float = math.inf) -> bool:
    """Waits until the job has events or has ended. False if the time runs out first."""
    deadline = time.monotonic() + timeout
    while not job.wait(_SIGNAL_CHECK):
        if time.monotonic() >= deadline:
            return False
    return True


class _Listener:
    """The waits of one loop."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.bell = Bell()
        self.waits: dict[int, asyncio.Future[bool]] = {}
        loop.add_reader(self.bell.fileno(), self._answer)

    def _answer(self) -> None:
        for ticket in self.bell.answer():
            self.wake(ticket, True)

    def wake(self, ticket: int, has_news: bool) -> None:
        waiting = self.waits.get(ticket)
        if waiting and not waiting.done():
            waiting.set_result(has_news)


_listeners = weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, _Listener]()
_tickets = itertools.count()


async def anews(job: Job, timeout: float = math.inf) -> bool:
    loop = asyncio.get_running_loop()
    listener = _listeners.get(loop) or _listeners.setdefault(loop, _Listener(loop))
    ticket = next(_tickets)
    job.listen(listener.bell, ticket)
    waiting: asyncio.Future[bool] = loop.create_future()
    listener.waits[ticket] = waiting
    timer = loop.call_later(timeout, listener.wake, ticket, False) if timeout < math.inf else None
    try:
        return await waiting
    finally:
        del listener.waits[ticket]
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
        news(job)
    finally:
        job.leave()
    return value_of(job)


async def afinish(job: Job) -> Any:
    try:
        await anews(job)
    finally:
        job.leave()
    return value_of(job)
