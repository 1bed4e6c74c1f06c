"""An ordinary LangGraph app behind its AG-UI adapter, with the tools of the pydantic-ai example."""

from typing import Annotated

from ag_ui_langgraph import LangGraphAgent, add_langgraph_fastapi_endpoint
from fastapi import FastAPI
from langchain_core.messages import AnyMessage, ToolMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, ToolRuntime, tools_condition
from langgraph.types import Command, interrupt
from typing_extensions import TypedDict


class State(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]
    items: list[str]
    tools: list[dict]


@tool
def add_item(item: str, runtime: ToolRuntime) -> Command:
    """Put an item in the cart."""
    result = ToolMessage(f"Added {item}.", tool_call_id=runtime.tool_call_id)
    return Command(update={"items": [*runtime.state.get("items", []), item], "messages": [result]})


@tool
def place_order(runtime: ToolRuntime) -> str:
    """Order what is in the cart."""
    if not interrupt("Place the order?").get("approved"):
        return "The user said no."
    receipt = f"Ordered: {', '.join(runtime.state.get('items', []))}."
    print(receipt, flush=True)
    return receipt


TOOLS = [add_item, place_order]
model = ChatOpenAI(model="m", stream_usage=True, max_retries=0)


async def think(state: State) -> dict:
    bound = model.bind_tools([*TOOLS, *state["tools"]])
    return {"messages": [await bound.ainvoke(state["messages"])]}


def route(state: State) -> str:
    """A call to a tool of the page ends the run, so that the page can answer it."""
    of_page = {tool["name"] for tool in state["tools"]}
    calls = state["messages"][-1].tool_calls
    return "__end__" if any(call["name"] in of_page for call in calls) else tools_condition(state)


builder = StateGraph(State).add_node(think).add_node("act", ToolNode(TOOLS))
builder.add_edge(START, "think").add_edge("act", "think")
builder.add_conditional_edges("think", route, {"tools": "act", "__end__": "__end__"})
graph = builder.compile(checkpointer=InMemorySaver())

app = FastAPI()
# By default an interrupt is a custom event. The option makes it the run's outcome too.
add_langgraph_fastapi_endpoint(app, LangGraphAgent(name="shop", graph=graph), "/")
with_outcome = LangGraphAgent(name="shop", graph=graph, emit_interrupt_outcome=True)
add_langgraph_fastapi_endpoint(app, with_outcome, "/outcome")
