import asyncio

from subject import MAX_STEPS, UPSTREAM, measure, save

from runstream import Agent, tool

agent = Agent(model="openai-chat:bench", base_url=UPSTREAM, tools=[tool(save)], max_steps=MAX_STEPS)


async def run(prompt: str, stall: float) -> int:
    read = 0
    async for event in agent.astream(prompt):
        if event.type == "text_delta":
            read += len(event.payload["text"])
            if stall:
                await asyncio.sleep(stall)
                break
    return read


measure(run)
