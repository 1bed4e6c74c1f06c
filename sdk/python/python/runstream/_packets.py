"""A run's events, ready to send to a browser."""

import math
from collections.abc import AsyncGenerator, Callable, Generator
from typing import Any

from ._errors import RunError
from ._native import Event
from ._streams import AsyncStream, Stream

HEARTBEAT = ":\n\n"
HEARTBEAT_SECONDS = 15.0


def _frame(event: Event) -> str:
    return f"id: {event.seq}\ndata: {event.to_json()}\n\n"


def packing(transport: str) -> tuple[Callable[[Event], Any], float]:
    """How an event is packed, and how long a silence may be before a heartbeat."""
    if transport == "sse":
        return _frame, HEARTBEAT_SECONDS
    if transport == "websocket":
        return Event.to_dict, math.inf
    raise ValueError(f'The transport is "sse" or "websocket", not {transport!r}.')


def _was_sent(error: RunError, stream: Stream | AsyncStream) -> bool:
    """Raising what `run_completed` has told the client would only cut their connection."""
    return stream._latest is not None and error.partial.status in ("failed", "cancelled")


def packets(
    stream: Stream, pack: Callable[[Event], Any], silence: float
) -> Generator[Any, None, None]:
    with stream:
        try:
            while stream._fill(silence):
                yield pack(stream._ready.popleft()) if stream._ready else HEARTBEAT
        except RunError as error:
            if not _was_sent(error, stream):
                raise


async def apackets(
    stream: AsyncStream, pack: Callable[[Event], Any], silence: float
) -> AsyncGenerator[Any, None]:
    async with stream:
        try:
            while await stream._fill(silence):
                yield pack(stream._ready.popleft()) if stream._ready else HEARTBEAT
        except RunError as error:
            if not _was_sent(error, stream):
                raise
