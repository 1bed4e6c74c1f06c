"""A run as something to iterate."""

import asyncio
import math
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Generator, Iterator
from contextlib import suppress
from typing import Any, Literal, TypeVar, overload

from typing_extensions import Self

from ._deciders import ask_in_notebook, ask_on_terminal
from ._errors import RequestError, RunError
from ._input import Decision, decided
from ._jobs import afinish, await_ready, finish, wait_ready
from ._native import Job
from ._packets import Packer, Transport
from ._partial import PartialOutput
from ._reader import CLEAN_UP_SECONDS, POLL_SECONDS, Reader, has_ended
from ._result import Result
from ._turn import Prompt, messages_of
from .events import AnyEvent

T = TypeVar("T")

_ENDING_SECONDS = 5.0
"""How long closing waits for a cancelled run to end."""
_EVENTS_A_TURN = 256
"""An async stream lets its loop's other tasks run at least this often."""


class Stream(Reader):
    """A run's events. The run starts with the first, and goes no faster than they are read.

    An error in the run is raised after `run_completed`. Leaving a `for` loop over the stream, or a
    `with` block, closes it.
    """

    def __iter__(self) -> Iterator[AnyEvent]:
        ready = self._ready
        try:
            while self._fill():
                while ready:
                    yield ready.popleft()
        finally:
            self.close()

    def __next__(self) -> AnyEvent:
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
            if not wait_ready(self._job, timeout):
                return True
        return bool(self._ready)

    @overload
    def packets(self, transport: Literal["sse"] = "sse") -> Generator[str, None, None]: ...
    @overload
    def packets(self, transport: Literal["websocket"]) -> Generator[dict[str, Any], None, None]: ...
    def packets(self, transport: Transport = "sse") -> Generator[Any, None, None]:
        """The events as SSE frames, or as dicts for a WebSocket. A failed run raises nothing."""
        return self._packets(Packer(transport))

    def _packets(self, packer: Packer) -> Generator[Any, None, None]:
        with self:
            try:
                while self._fill(packer.silence):
                    yield self._packet(packer)
            except RunError as error:
                if not self._was_sent(error):
                    raise

    @overload
    def partial_output(self, output: type[T], *, tool: str | None = None) -> Iterator[T | None]: ...
    @overload
    def partial_output(self, output: Any = None, *, tool: str | None = None) -> Iterator[Any]: ...
    def partial_output(self, output: Any = None, *, tool: str | None = None) -> Iterator[Any]:
        """The JSON answer each time that it grows, and `None` when it is taken back.

        The arguments are those of `PartialOutput`, and `output` is by default the agent's.
        """
        partial = PartialOutput(self._output_type(output, tool), tool=tool)
        return (partial.value for event in self if partial.update(event))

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
        """Cancels the run, unless it is about to pause or is only watched, and waits for it."""
        if self._leave() and not sys.is_finalizing() and has_ended(self._job, _ENDING_SECONDS):
            self._conclude()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while self._is_stopping() and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncStream(Reader):
    """The same as `Stream`, for `async for` and `async with`."""

    _unbroken = 0

    def __aiter__(self) -> AsyncIterator[AnyEvent]:
        return _Loop(self)

    async def __anext__(self) -> AnyEvent:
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
            if not await await_ready(self._job, timeout):
                return True
        self._unbroken += len(self._ready)
        return bool(self._ready)

    @overload
    def packets(self, transport: Literal["sse"] = "sse") -> AsyncGenerator[str, None]: ...
    @overload
    def packets(self, transport: Literal["websocket"]) -> AsyncGenerator[dict[str, Any], None]: ...
    def packets(self, transport: Transport = "sse") -> AsyncGenerator[Any, None]:
        """The events as SSE frames, or as dicts for a WebSocket. A failed run raises nothing."""
        return self._packets(Packer(transport))

    async def _packets(self, packer: Packer) -> AsyncGenerator[Any, None]:
        async with self:
            try:
                while await self._fill(packer.silence):
                    yield self._packet(packer)
            except RunError as error:
                if not self._was_sent(error):
                    raise

    @overload
    def partial_output(
        self, output: type[T], *, tool: str | None = None
    ) -> AsyncIterator[T | None]: ...
    @overload
    def partial_output(
        self, output: Any = None, *, tool: str | None = None
    ) -> AsyncIterator[Any]: ...
    def partial_output(self, output: Any = None, *, tool: str | None = None) -> AsyncIterator[Any]:
        """The JSON answer each time that it grows, as `Stream.partial_output` gives it."""
        partial = PartialOutput(self._output_type(output, tool), tool=tool)
        return (partial.value async for event in self if partial.update(event))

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
        """Cancels the run, unless it is about to pause or is only watched, and waits for it."""
        self._leave()
        if not (self._result or self._error) and await await_ready(self._job, _ENDING_SECONDS):
            self._conclude()
        deadline = time.monotonic() + CLEAN_UP_SECONDS
        while self._is_stopping() and time.monotonic() < deadline:
            await asyncio.sleep(POLL_SECONDS)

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

    async def __anext__(self) -> AnyEvent:
        try:
            if self._ready or await self._stream._fill():
                return self._ready.popleft()
        except BaseException:
            self._stream._leave()
            raise
        raise StopAsyncIteration

    def __del__(self) -> None:
        self._stream._leave()
