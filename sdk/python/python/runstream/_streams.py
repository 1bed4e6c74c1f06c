"""A run as something to iterate."""

import asyncio
import atexit
import math
import sys
import time
import weakref
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from pydantic import TypeAdapter, ValidationError
from typing_extensions import Self

from ._callbacks import Caller, log
from ._deciders import ask_in_notebook, ask_on_terminal
from ._encoding import encode
from ._errors import RequestError, RunError, RunstreamError, describing, run_error
from ._input import Decision, decided
from ._jobs import afinish, anews, finish, news, value_of
from ._native import Event, Job
from ._render import is_terminal
from ._result import Result
from ._turn import Prompt, messages_of

_ENDING_SECONDS = 5.0
"""How long closing waits for a cancelled run to end."""
_CLEAN_UP_SECONDS = 0.5
"""How long it then waits for Python's tools to run their `finally` blocks."""
_POLL_SECONDS = 0.002
_EVENTS_A_TURN = 256
"""An async stream lets its loop's other tasks run at least this often."""


@dataclass(frozen=True, kw_only=True)
class Source:
    """How to start a run, and what its reader is responsible for."""

    start: Callable[[int], Job]
    """Takes the caller's key. It keeps the agent, and so its callbacks, alive."""
    pauses: bool
    asks: bool
    """Whether the reader settles requests for input."""
    cancels: bool = True
    """Whether leaving cancels the run."""
    output: TypeAdapter[Any] | None = None


class _Reader:
    """What the two kinds of stream share. The job is only asked for more once all is handed out."""

    _is_over = True

    def __init__(self, source: Source) -> None:
        self._source, self._caller = source, Caller(source.pauses)
        with describing():
            self._job = source.start(self._caller.key)
        self._ready: deque[Event] = deque()
        self._latest: Event | None = None
        self._request: dict[str, Any] | None = None
        self._undecided: set[str] = set()
        """The calls that have asked for input, and that nobody is known to have decided."""
        self._result: Result | None = None
        self._error: RunstreamError | None = None
        self._is_over = self._is_unwatched = False
        _open.add(self)

    @property
    def run_id(self) -> str | None:
        """`None` until the first event has been asked for."""
        return self._latest.run_id if self._latest else None

    @property
    def result(self) -> Result | None:
        """What the run came to, once the stream has ended or been closed; partial if it failed."""
        return self._result

    def cancel(self) -> None:
        """Stops the run, from any thread. The stream goes on to its end and raises `RunCancelled`."""
        self._job.cancel()

    def _take(self) -> bool:
        """Says whether the wait is over: there are events, or no more will come."""
        events = self._job.take()
        if events:
            self._ready.extend(events)
            self._latest = events[-1]
            self._request = self._latest._request() if self._source.asks else None
            if self._source.pauses:
                self._note_requests(self._latest)
        elif events is None and not self._is_over:
            self._conclude()
            if self._error:
                raise self._error
        return events != []

    def _note_requests(self, event: Event) -> None:
        if request := event._request():
            self._undecided.add(request["call_id"])
        elif event.type == "run_paused":
            self._undecided = {it["call_id"] for it in event.payload["pending"]}
        elif call_id := event._decided():
            self._undecided.discard(call_id)

    def _conclude(self) -> None:
        self._is_over = True
        try:
            self._result = self._parse(Result._read(value_of(self._job)))
        except RunstreamError as error:
            self._error = error.with_traceback(None)
            self._result = error.partial if isinstance(error, RunError) else None

    def _parse(self, result: Result) -> Result:
        if self._source.output is None or result.status != "completed":
            return result
        try:
            return replace(result, parsed=self._source.output.validate_json(result.output))
        except ValidationError as error:
            why = f"The answer fits the schema, but not the output type: {error}"
            raise run_error("invalid_output", why, result) from None

    def _outcome(self) -> Result:
        if self._error or not self._result:
            raise self._error or RequestError("The stream was closed before the run ended.")
        return self._result

    def _leave(self) -> bool:
        """Does not wait. Says whether the run had yet to end."""
        self._ready.clear()
        was_over, self._is_over, self._request = self._is_over, True, None
        if not was_over:
            if self._source.cancels and self._undecided:
                self._job.let_pause()
            elif self._source.cancels:
                self._job.cancel()
            self._job.leave()
        return not was_over

    def _command(self, command: object) -> Job:
        with describing():
            return self._job.command(encode(command))

    def _decide(self, call_id: str, decision: dict[str, Any]) -> Job:
        return self._command({"decide": {"call_id": call_id, **decision}})

    def _settled(self, call_id: str) -> None:
        self._undecided.discard(call_id)
        if self._request and self._request["call_id"] == call_id:
            self._request = None

    def _give(self, request: dict[str, Any], decision: dict[str, Any]) -> Job:
        is_unseen = self._is_unwatched and not is_terminal(sys.stderr)
        if is_unseen and request.get("rule") and decision["action"] == "deny":
            log.warning("A call of %r was denied. %r", request["tool"], decision.get("reason"))
        return self._decide(request["call_id"], decision)

    def __del__(self) -> None:
        if not self._is_over:
            self._leave()


class Stream(_Reader):
    """A run's events. The run starts with the first, and goes no faster than they are read.

    An error in the run is raised after `run_completed`. Leaving a `for` loop over the stream, or a
    `with` block, closes it.
    """

    def __iter__(self) -> Iterator[Event]:
        ready = self._ready
        try:
            while self._fill():
                while ready:
                    yield ready.popleft()
        finally:
            self.close()

    def __next__(self) -> Event:
        if not self._fill():
            raise StopIteration
        return self._ready.popleft()

    def _fill(self, timeout: float = math.inf) -> bool:
        """False at the end. After a time-out it is true, and no event is ready."""
        if self._ready:
            return True
        if request := self._request:
            decision = ask_in_notebook(request) or finish(ask_on_terminal(self._job, request))
            self._request = None
            if decision:
                with suppress(RequestError):  # Someone else was first.
                    finish(self._give(request, decision))
        while not self._is_over and not self._take():
            if not news(self._job, timeout):
                return True
        return bool(self._ready)

    def finish(self) -> Result:
        """Reads whatever is left, and gives the result."""
        self._is_unwatched = True
        with self:
            while self._fill():
                self._ready.clear()
        return self._outcome()

    def steer(self, prompt: Prompt) -> None:
        """Sends a message into the run, to join at its next step."""
        finish(self._command({"steer": messages_of(prompt)}))

    def decide(self, call_id: str, decision: Decision | bool) -> None:
        """Decides a call that has made an `input_requested` event. The first decision wins."""
        finish(self._decide(call_id, decided(decision)))
        self._settled(call_id)

    def suspend(self) -> None:
        """Lets running tools finish, and ends the stream with a checkpoint in its result."""
        finish(self._command("suspend"))

    def close(self) -> None:
        """Cancels the run, unless it has ended or is about to pause, and waits for it to stop."""
        if self._leave() and not sys.is_finalizing() and _ended(self._job, _ENDING_SECONDS):
            self._conclude()
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while self._caller.stoppable and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(_Reader):
    """The same as `Stream`, for `async for` and `async with`."""

    _unbroken = 0

    def __aiter__(self) -> AsyncIterator[Event]:
        return _Loop(self)

    async def __anext__(self) -> Event:
        """Unlike a loop, a wait for one event can be cancelled with the run left going."""
        if not await self._fill():
            raise StopAsyncIteration
        return self._ready.popleft()

    async def _fill(self, timeout: float = math.inf) -> bool:
        if self._ready:
            return True
        self._caller.loop = asyncio.get_running_loop()
        if request := self._request:
            asked = ask_in_notebook(request)
            decision = asked or await afinish(ask_on_terminal(self._job, request))
            self._request = None
            if decision:
                with suppress(RequestError):  # Someone else was first.
                    await afinish(self._give(request, decision))
        if self._unbroken >= _EVENTS_A_TURN:
            self._unbroken = 0
            await asyncio.sleep(0)
        while not self._is_over and not self._take():
            self._unbroken = 0
            if not await anews(self._job, timeout):
                return True
        self._unbroken += len(self._ready)
        return bool(self._ready)

    async def finish(self) -> Result:
        """Reads whatever is left, and gives the result."""
        self._is_unwatched = True
        async with self:
            while await self._fill():
                self._ready.clear()
        return self._outcome()

    async def _send(self, make: Callable[[], Job]) -> None:
        self._caller.loop = self._caller.loop or asyncio.get_running_loop()
        await afinish(make())

    async def steer(self, prompt: Prompt) -> None:
        """Sends a message into the run, to join at its next step."""
        await self._send(lambda: self._command({"steer": messages_of(prompt)}))

    async def decide(self, call_id: str, decision: Decision | bool) -> None:
        """Decides a call that has made an `input_requested` event. The first decision wins."""
        await self._send(lambda: self._decide(call_id, decided(decision)))
        self._settled(call_id)

    async def suspend(self) -> None:
        """Lets running tools finish, and ends the stream with a checkpoint in its result."""
        await self._send(lambda: self._command("suspend"))

    async def aclose(self) -> None:
        """Cancels the run, unless it has ended or is about to pause, and waits for it to stop."""
        self._leave()
        if not (self._result or self._error) and await anews(self._job, _ENDING_SECONDS):
            self._conclude()
        deadline = time.monotonic() + _CLEAN_UP_SECONDS
        while self._caller.stoppable and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


class _Loop:
    """One `async for`. Unlike an async generator, it is told of a `break` at once."""

    __slots__ = ("_ready", "_stream")

    def __init__(self, stream: AsyncStream) -> None:
        self._stream, self._ready = stream, stream._ready

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Event:
        try:
            if self._ready or await self._stream._fill():
                return self._ready.popleft()
        except BaseException:
            self._stream._leave()
            raise
        raise StopAsyncIteration

    def __del__(self) -> None:
        self._stream._leave()


def _ended(job: Job, timeout: float) -> bool:
    try:
        return news(job, timeout)
    except RuntimeError:  # It is the parent's, and this is a forked child.
        return False


_open = weakref.WeakSet[_Reader]()
at_exit: list[Callable[[], None]] = []
"""What is to be closed once no run is alive."""


@atexit.register
def _stop_all() -> None:
    """Cancels the runs that are alive, and gives their tools a moment to clean up."""
    leaving = [reader for reader in list(_open) if reader._leave()]
    deadline = time.monotonic() + 2 * _CLEAN_UP_SECONDS
    for reader in leaving:
        if _ended(reader._job, deadline - time.monotonic()):
            while reader._caller.stoppable and time.monotonic() < deadline:
                time.sleep(_POLL_SECONDS)
    for close in at_exit:
        close()
