import asyncio

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from openai.types.responses import ResponseTextDeltaEvent
from subject import MAX_STEPS, UPSTREAM, measure, save

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("bench", AsyncOpenAI(base_url=UPSTREAM, api_key="none"))
agent = Agent(name="bench", model=model, tools=[function_tool(save)])


async def run(prompt: str, stall: float) -> int:
    read = 0
    async for event in Runner.run_streamed(agent, prompt, max_turns=MAX_STEPS).stream_events():
        if event.type == "raw_response_event" and isinstance(event.data, ResponseTextDeltaEvent):
            read += len(event.data.delta)
            if stall:
                await asyncio.sleep(stall)
                break
    return read


measure(run)
