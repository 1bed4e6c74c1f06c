"""A model that needs no key. It understands "add ITEM" and "order", and talks slowly."""

import asyncio
import json
from collections.abc import AsyncIterator

from pydantic_ai import ModelMessage, ToolReturnPart
from pydantic_ai.models.function import AgentInfo, DeltaToolCall, DeltaToolCalls, FunctionModel

HELP = (
    'Say "add tea" to fill your cart, and "order" to buy it. This answer comes slowly, so that you'
    " have the time to reload the page, or to open it in a second tab, and see it go on."
)


async def respond(
    messages: list[ModelMessage], _: AgentInfo
) -> AsyncIterator[str | DeltaToolCalls]:
    last = messages[-1].parts[-1]
    text = str(getattr(last, "content", ""))
    verb, _space, item = text.lower().partition(" ")
    if verb == "add":
        yield {0: DeltaToolCall("add_item", json.dumps({"item": item}))}
    elif verb == "order":
        yield {0: DeltaToolCall("place_order", "{}")}
    else:
        for word in (text if isinstance(last, ToolReturnPart) else HELP).split():
            yield f"{word} "
            await asyncio.sleep(0.2)


mock_model = FunctionModel(stream_function=respond)
