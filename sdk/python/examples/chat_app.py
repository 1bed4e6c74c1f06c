"""A chat whose answers survive a refresh, and the death of the worker that was writing them.

    uvicorn chat_app:from_environment --factory --timeout-graceful-shutdown 5

For `--workers`, set CHAT_STORE to a `postgres://` URL. Any worker can then take any request.

A page shows what `new EventSource("/chats/ID/events")` gives it: the whole chat so far, and then
all that happens in it. After a lost connection the browser goes on from its cursor by itself.
"""

import os
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated

from fastapi import FastAPI, Header, Request, WebSocket
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, StrictBool

from runstream import Agent, ChatSession, RequestError, Store, tool

STATUSES = {
    "invalid_run": 409,
    "not_pending": 409,
    "queue_full": 429,
    "run_closed": 409,
    "run_not_found": 404,
    "session_busy": 409,
    "shutting_down": 503,
    "store_unavailable": 503,
}


@tool
async def order_status(order_id: int) -> dict[str, object]:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped"}


class Said(BaseModel):
    message: str | None = None
    """With none, the answer is the unfinished turn: its pause, or the rest of it."""


class Steering(BaseModel):
    message: str


async def event_stream(packets: AsyncGenerator[str, None]) -> StreamingResponse:
    first = await anext(packets)  # While a refusal can still be the status.

    async def frames() -> AsyncIterator[str]:
        async with aclosing(packets):
            yield first
            async for frame in packets:
                yield frame

    headers = {"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"}
    return StreamingResponse(frames(), media_type="text/event-stream", headers=headers)


def refusal(error: RequestError) -> dict[str, object]:
    return {"error": {"code": error.code, "message": str(error)}}


def chat_app(agent: Agent, place: str) -> FastAPI:
    """A real one would check that the session belongs to whoever asks."""
    store = Store(place)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await store.arecover(agent)
        yield
        await store.aclose()

    app = FastAPI(lifespan=lifespan)

    def chat(session_id: str) -> ChatSession:
        return agent.chat_session(session_id, store=store, detach=True)

    @app.exception_handler(RequestError)
    async def refuse(_: Request, error: RequestError) -> JSONResponse:
        return JSONResponse(refusal(error), STATUSES.get(error.code, 400))

    @app.post("/chats/{session_id}")
    async def reply(session_id: str, said: Said) -> StreamingResponse:
        return await event_stream(chat(session_id).astream_packets(said.message, pause=True))

    @app.get("/chats/{session_id}/events")
    async def follow(
        session_id: str, last_event_id: Annotated[str | None, Header()] = None
    ) -> StreamingResponse:
        return await event_stream(chat(session_id).afollow(after=last_event_id).packets())

    @app.post("/chats/{session_id}/cancel", status_code=202)
    async def cancel(session_id: str) -> None:
        await chat(session_id).acancel()

    @app.post("/chats/{session_id}/steer", status_code=202)
    async def steer(session_id: str, steering: Steering) -> None:
        await chat(session_id).asteer(steering.message)

    @app.post("/chats/{session_id}/decisions", status_code=202)
    async def decide(session_id: str, approvals: dict[str, StrictBool]) -> None:
        await chat(session_id).adecide(approvals)

    @app.websocket("/chats/{session_id}")
    async def converse(socket: WebSocket, session_id: str) -> None:
        await socket.accept()
        async for message in socket.iter_text():
            packets = chat(session_id).astream_packets(message, "websocket", pause=True)
            try:
                async with aclosing(packets):
                    async for packet in packets:
                        await socket.send_json(packet)
            except RequestError as error:
                await socket.send_json(refusal(error))

    return app


def from_environment() -> FastAPI:
    agent = Agent(name="support", tools=[order_status])
    return chat_app(agent, os.environ.get("CHAT_STORE", "chats.db"))
