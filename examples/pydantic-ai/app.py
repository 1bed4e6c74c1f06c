"""An ordinary pydantic-ai app that serves AG-UI. It knows nothing of Runstream."""

import os

from ag_ui.core import StateSnapshotEvent
from fastapi import FastAPI, Request, Response
from mock_model import mock_model
from pydantic import BaseModel
from pydantic_ai import Agent, DeferredToolRequests, RunContext, ToolReturn
from pydantic_ai.ui import StateDeps
from pydantic_ai.ui.ag_ui import AGUIAdapter


class Cart(BaseModel):
    """The state that the agent shares with the page."""

    items: list[str] = []


agent = Agent(
    os.environ.get("MODEL", mock_model),
    instructions="You fill the user's cart, and order it when asked.",
    deps_type=StateDeps[Cart],
    output_type=[str, DeferredToolRequests],
)


@agent.tool
def add_item(ctx: RunContext[StateDeps[Cart]], item: str) -> ToolReturn:
    """Put an item in the cart."""
    ctx.deps.state.items.append(item)
    snapshot = StateSnapshotEvent(snapshot=ctx.deps.state.model_dump())
    return ToolReturn(f"Added {item}.", metadata=[snapshot])


@agent.tool(requires_approval=True)
def place_order(ctx: RunContext[StateDeps[Cart]]) -> str:
    """Order what is in the cart."""
    receipt = f"Ordered: {', '.join(ctx.deps.state.items)}."
    print(receipt, flush=True)
    return receipt


app = FastAPI()


@app.post("/")
async def run(request: Request) -> Response:
    deps = StateDeps(Cart())
    return await AGUIAdapter.dispatch_request(request, agent=agent, deps=deps, include_usage=True)
