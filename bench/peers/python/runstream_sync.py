import time
from concurrent.futures import ThreadPoolExecutor

from subject import MAX_STEPS, PROMPT, STALL, STREAMS, UPSTREAM, WARM_UP, Meter, save

from runstream import Agent, tool

agent = Agent(model="openai-chat:bench", base_url=UPSTREAM, tools=[tool(save)], max_steps=MAX_STEPS)


def run(prompt: str, stall: float) -> int:
    read = 0
    for event in agent.stream(prompt):
        if event.type == "text_delta":
            read += len(event.payload["text"])
            if stall:
                time.sleep(stall)
                break
    return read


run(WARM_UP, 0)
meter = Meter()
threads = ThreadPoolExecutor(STREAMS)
meter.report(sum(threads.map(run, [PROMPT] * STREAMS, [STALL] * STREAMS)))
