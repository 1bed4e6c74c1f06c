"""The pydantic-ai example, which here also serves the AI SDK's stream."""

from app import Cart, agent, app
from fastapi import Request, Response
from pydantic_ai.ui import StateDeps
from pydantic_ai.ui.vercel_ai import VercelAIAdapter


@app.post("/vercel")
async def chat(request: Request) -> Response:
    deps = StateDeps(Cart())
    return await VercelAIAdapter.dispatch_request(request, agent=agent, deps=deps, sdk_version=7)
