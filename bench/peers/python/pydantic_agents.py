import asyncio

from pydantic_ai import Agent, PartDeltaEvent, PartStartEvent, TextPart, TextPartDelta, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from subject import MAX_STEPS, UPSTREAM, measure, save

model = OpenAIChatModel("bench", provider=OpenAIProvider(base_url=UPSTREAM, api_key="none"))
agent = Agent(model, tools=[save])
limits = UsageLimits(request_limit=MAX_STEPS)


async def run(prompt: str, stall: float) -> int:
    read = 0
    async with agent.run_stream_events(prompt, usage_limits=limits) as events:
        async for event in events:
            if isinstance(event, PartDeltaEvent) and isinstance(event.delta, TextPartDelta):
                read += len(event.delta.content_delta)
            elif isinstance(event, PartStartEvent) and isinstance(event.part, TextPart):
                read += len(event.part.content)
            if stall and read:
                await asyncio.sleep(stall)
                break
    return read


measure(run)
