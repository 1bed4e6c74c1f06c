"""A chat over SSE and WebSocket. Run it with `uvicorn chat_app:from_environment --factory`."""

from collections.abc import AsyncIterator
from contextlib import aclosing

from fastapi import FastAPI, HTTPException, WebSocket
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from runstream import Agent, RequestError, tool


@tool
async def order_status(order_id: int) -> dict[str, object]:
    """Look up an order."""
    return {"order_id": order_id, "status": "shipped"}


class Said(BaseModel):
    message: str


def chat_app(agent: Agent, store: str) -> FastAPI:
    """A real one would check that the session belongs to whoever asks."""
    app = FastAPI()

    @app.post("/chats/{session_id}")
    async def reply(session_id: str, said: Said) -> StreamingResponse:
        packets = agent.chat_session(session_id, store=store).astream_packets(said.message)
        try:
            first = await anext(packets)  # While a refusal can still be the status.
        except RequestError as error:
            raise HTTPException(error.status or 400, str(error)) from None

        async def frames() -> AsyncIterator[str]:
            async with aclosing(packets):
                yield first
                async for frame in packets:
                    yield frame

        return StreamingResponse(
            frames(),
            media_type="text/event-stream",
            headers={"Cache-Control": "no-cache, no-transform", "X-Accel-Buffering": "no"},
        )

    @app.websocket("/chats/{session_id}")
    async def converse(socket: WebSocket, session_id: str) -> None:
        await socket.accept()
        session = agent.chat_session(session_id, store=store)
        async for message in socket.iter_text():
            try:
                async with aclosing(session.astream_packets(message, "websocket")) as packets:
                    async for packet in packets:
                        await socket.send_json(packet)
            except RequestError as error:
                await socket.send_json({"error": {"code": error.code, "message": str(error)}})

    return app


def from_environment() -> FastAPI:
    return chat_app(Agent(tools=[order_status]), "chats.db")
