"""Events, ready to send to a browser."""

import math
from typing import Any, Literal, Protocol, TypeAlias

HEARTBEAT_SECONDS = 15.0

Transport: TypeAlias = Literal["sse", "websocket"]


class _Packable(Protocol):
    def to_dict(self) -> dict[str, Any]: ...
    def to_json(self) -> str: ...


class Packer:
    heartbeat = ":\n\n"

    def __init__(self, transport: Transport) -> None:
        if transport not in ("sse", "websocket"):
            raise ValueError(f'The transport is "sse" or "websocket", not {transport!r}.')
        self._is_sse = transport == "sse"
        self.silence = HEARTBEAT_SECONDS if self._is_sse else math.inf
        """How long a silence may be before a heartbeat."""

    def pack(self, cursor: int | str, event: _Packable) -> str | dict[str, Any]:
        return f"id: {cursor}\ndata: {event.to_json()}\n\n" if self._is_sse else event.to_dict()
