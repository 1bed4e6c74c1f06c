"""A chat endpoint on DBOS, arranged as its guide "Streaming Responses" advises.

Usage: python dbos_app.py MODEL_BASE_URL POSTGRES_URL
"""

import json
import socket
import sys
from collections.abc import AsyncIterator

import uvicorn
from dbos import DBOS, SetWorkflowID
from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route

MODEL_BASE_URL, POSTGRES_URL = sys.argv[1:]
STREAM = "answer"
# Readers may take half of the pool. The whole fits PostgreSQL's default of 100 connections.
POOL_SIZE = 80

model = OpenAI(base_url=MODEL_BASE_URL, api_key="none")
DBOS(
    config={
        "name": "bench",
        "system_database_url": POSTGRES_URL,
        "sys_db_pool_size": POOL_SIZE,
        "enable_otlp": False,
        "log_level": "WARNING",
    }
)


@DBOS.step()
def call_model(messages: list[ChatCompletionMessageParam]) -> str:
    deltas = []
    with model.chat.completions.create(model="bench", messages=messages, stream=True) as chunks:
        for chunk in chunks:
            if chunk.choices and (delta := chunk.choices[0].delta.content):
                DBOS.write_stream(STREAM, delta)
                deltas.append(delta)
    return "".join(deltas)


@DBOS.workflow()
def answer(messages: list[ChatCompletionMessageParam]) -> str:
    text = call_model(messages)
    DBOS.close_stream(STREAM)
    return text


def start(chat: str, messages: list) -> None:
    """The chat's id is the workflow's, so a reader finds it after a restart. A chat is one turn."""
    prompt: list = [
        {"role": it["role"], "content": "".join(part.get("text", "") for part in it["parts"])}
        for it in messages
    ]
    with SetWorkflowID(chat):
        DBOS.start_workflow(answer, prompt)


def reply(chat: str) -> Response:
    async def events() -> AsyncIterator[str]:
        async for delta in DBOS.read_stream_async(chat, STREAM):
            yield f"data: {json.dumps({'type': 'text-delta', 'id': '0', 'delta': delta})}\n\n"
        yield "data: [DONE]\n\n"

    return StreamingResponse(events(), media_type="text/event-stream")


async def send(request: Request) -> Response:
    body = await request.json()
    await run_in_threadpool(start, body["id"], body["messages"])
    return reply(body["id"])


async def resume(request: Request) -> Response:
    chat = request.path_params["chat"]
    known = await DBOS.get_workflow_status_async(chat)
    return reply(chat) if known else Response(status_code=204)


app = Starlette(
    routes=[Route("/api/chat", send, methods=["POST"]), Route("/api/chat/{chat}/stream", resume)]
)
DBOS.launch()
listener = socket.create_server(("127.0.0.1", 0))
print(f"Listening on http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
try:
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
finally:
    DBOS.destroy()
