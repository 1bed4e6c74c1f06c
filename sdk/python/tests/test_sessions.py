import asyncio
import contextvars
import gc
import json
import threading
import weakref

import pytest
from support import PATIENCE, eventually, only, run_program, types

from runstream import Agent, Reply, RequestError, Script, Store, _packets, tool


def counting(**settings):
    return Agent(Script(lambda request: f"{len(request.messages)} so far."), **settings)


@pytest.fixture(params=[None, "chats.db"], ids=["memory", "stored"])
def store(request):
    return request.param


def test_an_id_names_one_conversation_until_it_is_deleted(store):
    agent = counting()
    events = list(agent.chat_session(session_id="a", store=store).stream("One"))
    assert only(events, "run_started")["session_id"] == "a"
    assert agent.chat_session("b", store=store).run("One").output == "1 so far."
    session = agent.chat_session("a", store=store)
    result = session.run("Two")
    assert result.output == "3 so far."
    assert session.history[-1:] == result.new_messages and len(session.history) == 4
    session.delete()
    assert agent.chat_session("a", store=store).history == []


@tool(needs_approval=True)
def refund(order: str):
    return f"Refunded {order}."


def test_a_paused_turn_is_decided_call_by_call(store):
    calls = Reply().call("refund", {"order": "A"}).call("refund", {"order": "B"})
    session = Agent(Script().reply(calls).says("Done."), tools=[refund]).chat_session(store=store)
    for event in session.stream("Go", pause=True):
        if event.type == "run_paused":
            break
    first, second = session.pending
    assert session.run().status == "paused"
    assert session.run(decisions={first.call_id: True}).pending == [second]
    events = list(session.stream(decisions={second.call_id: False}))
    assert types(events)[:3] == ["run_resumed", "input_received", "tool_denied"]
    assert (events[-1].payload["output"], session.pending) == ("Done.", [])


def test_closing_a_stream_at_a_request_keeps_it_pending(store):
    for _ in range(10):
        script = Script().calls("refund", {"order": "A"}).says("Done.")
        session = Agent(script, tools=[refund]).chat_session(store=store)
        for event in session.stream("Go", pause=True):
            if event.type == "input_requested":
                break
        [call] = session.pending
        assert session.run(decisions={call.call_id: True}).output == "Done."


def test_a_closed_stream_is_cancelled_if_a_handler_decides_after_all(store):
    script = Script().calls("refund", {"order": "A"}).reply(Reply().hang())
    agent = Agent(script, tools=[refund], on_input=lambda _: True)
    with agent.chat_session(store=store).stream("Go", pause=True) as stream:
        while next(stream).type != "input_requested":
            pass
    assert stream.result.status == "cancelled"


def test_a_new_message_cancels_a_paused_turn(store):
    script = Script().calls("refund", {"order": "A"}).says("Never mind.")
    session = Agent(script, tools=[refund]).chat_session(store=store)
    session.run("Go", pause=True)
    assert session.run("Stop.").output == "Never mind."
    assert script.requests[1].messages[2]["parts"][0]["is_error"]


def test_a_session_has_one_live_turn(store):
    agent = Agent(Script().reply(Reply().hang()))
    with agent.chat_session("a", store=store).stream("One") as live:
        next(live)
        with pytest.raises(RequestError, match="still live"):
            agent.chat_session("a", store=store).run("Two")


def test_agents_of_one_name_share_a_file_and_keep_their_own_models():
    sessions = [Agent(Script().says(word)).chat_session(store="chats.db") for word in "ab"]
    assert [session.run("Hi").output for session in sessions] == ["a", "b"]


def test_the_file_tools_cannot_read_the_store():
    script = Script().calls("read_file", {"path": "chats.db"}).says("Done.")
    session = Agent.with_builtins(model=script).chat_session(store="chats.db")
    session.run("Read it.")
    assert "Runstream's own files" in script.requests[1].messages[-1]["parts"][0]["output"]


def test_a_stored_turn_survives_a_crash_and_its_tool_is_not_run_again():
    with Store("chats.db") as store:
        counting().chat_session("a", store=store).run("One")
    crashed = run_program("""
        import os
        from runstream import Agent, Script

        def pay():
            os._exit(9)

        Agent(Script().calls("pay"), tools=[pay]).chat_session("a", store="chats.db").run("Pay.")
    """)
    assert crashed.returncode == 9, crashed.stderr

    def pay():
        pytest.fail("it ran twice")

    events = list(counting(tools=[pay]).chat_session("a", store="chats.db").stream())
    assert only(events, "tool_failed")["kind"] == "outcome_unknown"
    assert only(events, "run_completed")["output"] == "5 so far."


async def test_packets_are_the_wire_events_and_a_failure_is_one_of_them(store):
    session = Agent(Script(lambda _: Reply().fail("auth", "a\n\ndata: b"))).chat_session(
        store=store
    )
    for frames in [
        list(session.stream_packets("Hi")),
        [frame async for frame in session.astream_packets("Hi", transport="sse")],
    ]:
        for seq, frame in enumerate(frames, 1):
            number, data, *end = frame.split("\n")
            event = json.loads(data.removeprefix("data: "))
            assert (number, event["seq"], end) == (f"id: {seq}", seq, ["", ""])
        assert event["error"]["code"] == "auth"
    assert list(session.stream_packets("Hi", transport="websocket"))[-1]["status"] == "failed"


async def test_a_silence_has_heartbeats(monkeypatch):
    monkeypatch.setattr(_packets, "HEARTBEAT_SECONDS", 0.01)
    session = Agent(Script(lambda _: Reply().hang())).chat_session()
    assert ":\n\n" in session.stream_packets("Hi")
    async for frame in session.astream_packets("Hi"):
        if frame == ":\n\n":
            break


async def test_the_packets_of_a_paused_turn_end_with_its_pause(store):
    session = Agent(Script().calls("refund", {"order": "A"}), tools=[refund]).chat_session(
        store=store
    )
    await session.arun("Go", pause=True)
    packets = [it async for it in session.astream_packets(None, "websocket")]
    assert (packets[-1]["type"], packets[-1]["pending"][0]["tool"]) == ("run_paused", "refund")


def test_a_refused_prompt_leaves_a_turn_paused(store):
    agent = Agent(Script().calls("refund", {"order": "A"}), tools=[refund])
    session = agent.chat_session(store=store)
    session.run("Go", pause=True)
    with pytest.raises(RequestError, match="blank"):
        session.run(" ")
    assert len(session.pending) == 1


def test_a_detached_turn_outlives_its_stream_its_loop_and_every_reference():
    user, left = contextvars.ContextVar("user"), threading.Event()

    def wait():
        left.wait(PATIENCE)

    async def who():
        return user.get()

    async def begin():
        user.set("ann")
        script = Script(lambda request: request.messages[-1]["parts"][0]["output"])
        agent = Agent(script.calls("wait").calls("who"), tools=[wait, who])
        async for _ in agent.chat_session("a", store="chats.db", detach=True).astream("Go"):
            return weakref.ref(agent)

    agent = asyncio.run(begin())
    gc.collect()
    left.set()
    assert counting().chat_session("a", store="chats.db").attach().finish().output == "ann"
    eventually(lambda: gc.collect() >= 0 and agent() is None)


def test_the_least_recently_used_session_in_memory_is_forgotten(caplog):
    agent = counting(max_sessions=2)
    held = agent.chat_session("held")
    held.run("One")
    for name in "abac":
        agent.chat_session(name).run("One")
    assert [len(agent.chat_session(name).history) for name in "acb"] == [4, 2, 0]
    assert agent.chat_session("held") is held and len(held.history) == 2
    eventually(lambda: "`max_sessions`" in caplog.text)


def test_sessions_in_memory_are_bounded_in_bytes():
    agent = counting(max_session_memory=1_000_000)
    for name in range(30):
        agent.chat_session(str(name)).run("x" * 100_000)
    agent.chat_session("huge").run("x" * 2_000_000)
    kept = [name for name in range(30) if agent.chat_session(str(name)).history]
    assert 2 <= len(kept) <= 10 and kept == list(range(30 - len(kept), 30))
    assert agent.chat_session("huge").history == []
