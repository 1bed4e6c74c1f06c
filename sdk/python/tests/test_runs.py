import asyncio
import gc
import itertools
import json
import pickle
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pydantic import BaseModel, field_validator
from support import PATIENCE, calling, eventually, only, types

import runstream
from runstream import (
    Agent,
    AssistantMessage,
    Budget,
    BudgetExceeded,
    Client,
    Event,
    File,
    Model,
    ModelError,
    Reply,
    RequestError,
    ResultMessage,
    RunCancelled,
    Script,
    StreamEvent,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
    format_event_line,
)


def add(a: int, b: int):
    return a + b


def test_an_event_has_every_view_of_itself():
    events = list(calling(add, {"a": 1, "b": 2}).stream("Add."))
    assert types(events) == [
        *["run_started", "step_started", "assistant_message", "tool_called", "tool_completed"],
        *["step_started", "assistant_message", "run_summary", "run_completed"],
    ]
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    for event in events:
        wire = event.to_dict()
        assert wire == json.loads(event.to_json())
        envelope = {"seq": event.seq, "run_id": event.run_id, "type": event.type}
        assert wire == {**envelope, "time": wire["time"], **event.payload}
        assert Event(wire) == pickle.loads(pickle.dumps(event)) == event
        assert abs(event.timestamp - time.time()) < PATIENCE
    called = next(event for event in events if event.type == "tool_called")
    assert called.message == format_event_line(called) == "Tool called: add"


async def test_the_four_ways_to_run_agree():
    def agent():
        return calling(add, {"a": 1, "b": 2})

    stream, astream = agent().stream("Add."), agent().astream("Add.")
    assert types(stream) == types([event async for event in astream])
    for result in [agent().run("Add."), await agent().arun("Add."), stream.result, astream.result]:
        assert (result.status, result.output, result.steps) == ("completed", "Done.", 2)
        assert [message["role"] for message in result.history] == [
            *["user", "assistant", "tool", "assistant"]
        ]


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_delta_reaches_the_loop_before_the_next_is_sent(upstream, is_async):
    seen = threading.Semaphore(0)

    def respond(_):
        for word in "abc":
            yield {"content": word}
            if not seen.acquire(timeout=PATIENCE):
                yield {"content": "late"}

    def note(event):
        if event.type == "text_delta":
            seen.release()

    upstream.respond = respond
    if is_async:
        async for event in (stream := upstream.agent().astream("Hi")):
            note(event)
    else:
        for event in (stream := upstream.agent().stream("Hi")):
            note(event)
    assert stream.result.output == "abc"


def test_a_stalled_reader_stops_the_provider_being_read(upstream):
    upstream.respond = lambda _: itertools.repeat({"content": "word " * 200})
    with upstream.agent().stream("Hi") as stream:
        while next(stream).type != "text_delta":
            pass
        before = -1
        while before != upstream.sent:
            before = upstream.sent
            time.sleep(0.5)
        assert not upstream.hung_up.is_set()
        assert len(stream._job.take()) < 100
    assert upstream.hung_up.wait(PATIENCE)


def test_a_tool_starts_only_when_the_next_event_is_asked_for():
    ran = []

    def mark():
        ran.append(True)

    with calling(mark).stream("Go") as stream:
        while next(stream).type != "tool_called":
            pass
        time.sleep(0.2)
    assert not ran
    assert "did not run" in stream.result.history[-1]["parts"][0]["output"]


def test_an_error_is_raised_after_the_last_event_with_the_partial_result():
    script = Script().reply(Reply().text("Half an").fail("auth", "The key is wrong."))
    seen = []
    with pytest.raises(ModelError, match="The key is wrong") as raised:
        seen.extend(Agent(script).stream("Hi"))
    assert seen[-1].type == "run_completed"
    error = pickle.loads(pickle.dumps(raised.value))
    assert isinstance(error, RuntimeError)
    assert (error.code, error.partial.output, error.partial.status) == ("auth", "Half an", "failed")


def test_a_cut_stream_is_retried_and_then_falls_back():
    first = Script(lambda _: Reply().text("Cut").cut())
    agent = Agent(first, fallbacks=[Script().says("Whole.")], max_retries=1, retry_delay=0.001)
    assert agent.run("Hi").output == "Whole."
    assert len(first.requests) == 2


def test_the_gil_is_free_while_a_stream_waits(upstream):
    everyone = threading.Barrier(8, timeout=PATIENCE)
    upstream.respond = lambda _: [{"content": str(everyone.wait())}]
    agent = upstream.agent()
    outputs = ThreadPoolExecutor(8).map(lambda prompt: agent.run(prompt).output, "abcdefgh")
    assert sorted(outputs) == list("01234567")


async def test_a_slow_async_reader_of_a_burst_lets_other_tasks_run():
    turns = 0

    async def count():
        nonlocal turns
        while True:
            turns += 1
            await asyncio.sleep(0)

    counter, longest, unbroken, before = asyncio.create_task(count()), 0, 0, 0
    async for _ in Agent(Script().says("word " * 3000)).astream("Hi"):
        time.sleep(0.0001)
        unbroken, before = unbroken + 1 if turns == before else 0, turns
        longest = max(longest, unbroken)
    counter.cancel()
    assert longest < 600


def test_steering_joins_at_the_next_step_and_is_refused_after_the_end():
    script = Script().says("One.").says("Two.")
    for event in (stream := Agent(script).stream("Count.")):
        if event.type == "text_delta" and len(script.requests) == 1:
            stream.steer("Go on.")
    assert stream.result.output == "Two."
    assert script.requests[1].messages[-1]["parts"][0]["text"] == "Go on."
    with pytest.raises(RequestError, match="takes no more input"):
        stream.steer("More.")


def test_a_cancel_from_another_thread_ends_the_stream_with_what_was_said():
    script = Script().reply(Reply().text("So far").hang())
    stream = Agent(script).stream("Hi")
    with pytest.raises(RunCancelled) as raised:
        for event in stream:
            if event.payload.get("text") == "far":
                threading.Timer(0.05, stream.cancel).start()
    assert raised.value.partial.output == "So far"


def test_a_suspended_run_goes_on_from_its_checkpoint():
    agent = calling(add, {"a": 1, "b": 2})
    for event in (stream := agent.stream("Add.")):
        if event.type == "tool_called":
            stream.suspend()
    assert stream.result.status == "suspended"
    assert agent.run(resume=json.loads(json.dumps(stream.result.checkpoint))).output == "Done."


def test_history_may_be_a_result_s_or_written_by_hand():
    script = Script(lambda request: str(len(request.messages)))
    agent = Agent(script)
    assert agent.run("Two?", history=agent.run("One?").history).output == "3"
    roles = ["user", "assistant", "user"]
    events = list(agent.stream([{"role": role, "content": "Hi"} for role in roles]))
    assert len(only(events, "run_started")["input"]) == 1
    assert only(events, "run_completed")["output"] == "3"


def test_files_are_attached_as_people_save_them():
    Path("2025.csv").write_text("region,sales\r\nNörth,1\r\n", encoding="utf-16")
    script = Script().says("North.")
    files = [Path("2025.csv"), File("2026.csv", b"region,sales\nSouth,2\n")]
    Agent(script).run("Which?", files=files)
    text = "".join(part["text"] for part in script.requests[0].messages[0]["parts"])
    assert "region,sales\nNörth,1\n" in text and "South,2" in text
    with pytest.raises(RequestError, match="absent.csv"):
        Agent(script).run("Which?", files=["absent.csv"])


class Growth(BaseModel):
    region: str
    percent: float

    @field_validator("region")
    @classmethod
    def is_known(cls, region):
        assert region != "Atlantis"
        return region


def test_structured_output_is_asked_for_again_and_parsed():
    script = Script().says("South.").says('{"region": "South", "percent": 30}')
    assert Agent(script, output=Growth).run("Which?").parsed == Growth(region="South", percent=30)


def test_the_model_hears_of_a_validator_and_tries_again_on_every_path():
    def reply(request):
        has_heard = "at /region" in request.messages[-1]["parts"][0]["text"]
        return json.dumps({"region": "North" if has_heard else "Atlantis", "percent": 1})

    agent = Agent(Script(reply), output=Growth)
    assert agent.run("Which?").parsed.region == "North"
    assert asyncio.run(agent.arun("Which?")).parsed.region == "North"
    assert agent.chat_session(store="chats.db").run("Which?").parsed.region == "North"
    with agent.start_server(listen="127.0.0.1:0", store="runs.db") as server:
        assert "North" in Client(server.url).run("Which?").output
    lead = Script().calls("default", {"task": "Which?"}).says("Done.")
    Agent(lead, delegates=[agent]).run("Go")
    assert "North" in lead.requests[1].messages[-1]["parts"][0]["output"]

    stubborn = Agent(Script(lambda _: '{"region": "Atlantis", "percent": 1}'), output=Growth)
    with pytest.raises(ModelError, match="at /region") as raised:
        stubborn.run("Which?")
    assert (raised.value.code, raised.value.partial.steps) == ("invalid_output", 3)


def test_a_budget_ends_the_run():
    script = Script(lambda _: Reply().call("add", {"a": 1, "b": 1}).usage(599_999, 1), price=1)
    for agent, options in [
        (Agent(script, tools=[add], budget=Budget(cost_usd=1)), {}),
        (Agent(script, tools=[add]), {"budget": Budget(tokens=1_000_000)}),
    ]:
        with pytest.raises(BudgetExceeded) as raised:
            agent.run("Add.", **options)
        assert raised.value.partial.usage.cost_usd == pytest.approx(1.2)


def test_a_long_conversation_is_compacted():
    history = [{"role": role, "content": "word " * 200} for role in ["user", "assistant"] * 4]
    writer = Script(lambda _: "A summary.")
    agent = Agent(Script().says("Done."), context_window=1500, compaction_model=writer)
    left = agent.run("Go on.", history=history).history
    assert "A summary." in left[0]["parts"][0]["text"] and len(left) < len(history)


def test_a_model_s_own_settings_reach_the_provider_and_its_key_no_event(upstream):
    model = Model("openai-chat:m", base_url=upstream.url, api_key="key-123", headers={"x-a": "b"})
    agent = Agent(model, instructions="Be brief.", temperature=0.5, extra_body={"seed": 7})
    events = list(agent.stream("Hi"))
    [(headers, body)] = upstream.requests
    assert (headers["authorization"], headers["x-a"]) == ("Bearer key-123", "b")
    assert (body["temperature"], body["seed"]) == (0.5, 7)
    assert body["messages"][0]["content"] == "Be brief."
    assert "key-123" not in repr(model) + "".join(event.to_json() for event in events)


async def test_a_query_gives_whole_messages_to_either_loop():
    def agent():
        first = Reply().reasoning("Hm.").call("add", {"a": 1, "b": 2})
        return Agent(Script().reply(first).says("It is 3."), tools=[add])

    awaited = [message async for message in runstream.query("Add.", agent=agent())]
    for asked, told, answered, ending in [agent().query("Add."), awaited]:
        call_id = asked.content[1].id
        blocks = [ThinkingBlock("Hm."), ToolUseBlock(call_id, "add", {"a": 1, "b": 2})]
        assert asked == AssistantMessage(blocks, "script")
        assert told == UserMessage([ToolResultBlock(call_id, "3", False)])
        assert answered.content == [TextBlock("It is 3.")]
        assert (ending.result, ending.num_turns, ending.is_error) == ("It is 3.", 2, False)
    partial = agent().query("Add.", include_partial_messages=True)
    events = [message.event for message in partial if isinstance(message, StreamEvent)]
    assert [it.payload["text"] for it in events if it.type == "text_delta"] == ["It ", "is ", "3."]


def test_a_failed_query_ends_with_its_result_and_then_raises():
    seen = []
    with pytest.raises(ModelError):
        seen.extend(Agent(Script().fails("auth", "No.")).query("Hi"))
    assert isinstance(seen[-1], ResultMessage) and seen[-1].is_error


def test_a_dropped_agent_frees_its_functions():
    class Holder:
        def __init__(self):
            self.agent = Agent(Script().calls("work").says("Done."), tools=[self.work])

        def work(self):
            return "Worked."

    holder = Holder()
    holder.agent.run("Go")
    alive = weakref.ref(holder)
    del holder
    eventually(lambda: gc.collect() is not None and alive() is None)
