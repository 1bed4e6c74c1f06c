import asyncio
import json
import signal
import subprocess
import threading
from pathlib import Path

import pytest
from support import PATIENCE, eventually, only, program, types

from runstream import (
    Agent,
    AsyncClient,
    Client,
    Event,
    File,
    ModelError,
    Reply,
    RequestError,
    RunCancelled,
    Script,
    tool,
)

KEY = "key-for-tests-0123456789"
go_on = threading.Event()


def wait():
    yield "waiting"
    go_on.wait(PATIENCE)


@tool(needs_approval=True)
async def refund():
    return "Refunded."


def obey(request):
    """Calls the tool that the user names, and then repeats its result."""
    part = request.messages[-1]["parts"][-1]
    match part.get("text"):
        case "wait" | "refund" as name:
            return Reply().call(name)
        case "fail":
            return Reply().fail("auth", "No key.")
    return part.get("output") or f"{len(request.messages)}: {part['text']}"


@pytest.fixture
def url():
    go_on.clear()
    agent = Agent(Script(obey), tools=[wait, refund])
    other = Agent(Script(lambda _: "Other."), name="other")
    with agent.start_server(listen="127.0.0.1:0", api_key=KEY, others=[other]) as server:
        yield server.url
        go_on.set()


@pytest.fixture
def client(url):
    return Client(url, api_key=KEY)


def test_a_remote_run_goes_on_when_left_and_is_followed_from_any_point(client):
    seen = []
    for event in client.stream("wait"):
        seen.append(event)
        if event.type == "tool_output_delta":
            break
    assert client.get_run(event.run_id)["status"] == "running"
    go_on.set()
    rest = client.attach(event.run_id, after=event.seq)
    whole = client.attach(event.run_id)
    assert seen + list(rest) == list(whole) and isinstance(event, Event)
    assert rest.result.output == whole.result.output == "waiting"
    assert len(whole.result.new_messages) == 3


async def test_the_async_side_gives_the_same(url, client):
    remote = AsyncClient(url, api_key=KEY)
    events = [event async for event in remote.stream("Hi", agent="other")]
    assert events == [event async for event in client.aattach(events[0].run_id)]
    assert (await client.arun("Hi")).output == "1: Hi"
    assert [agent["name"] for agent in await remote.agents()] == ["default", "other"]
    assert len((await remote.runs(agent="other"))["data"]) == 1


def test_a_remote_run_is_steered_cancelled_and_decided(client):
    for event in (stream := client.stream("wait")):
        if event.type == "tool_output_delta":
            stream.steer("And this.")
            go_on.set()
    assert stream.result.output == "4: And this."

    go_on.clear()
    with pytest.raises(RunCancelled):
        for event in (stream := client.stream("wait")):
            if event.type == "tool_output_delta":
                stream.cancel()

    paused = client.run("refund", pause=True)
    client.decide(paused.run_id, {paused.pending[0].call_id: True})
    assert client.attach(paused.run_id).finish().output == "Refunded."


def test_a_remote_session_keeps_its_turns_and_takes_files(client):
    session = client.create_session()["id"]
    client.run("Hi", session_id=session)
    assert "3: " in client.run("See", session_id=session, files=[File("a.txt", b"Text")]).output
    assert "Text" in json.dumps(client.messages(session)["data"][2])
    client.delete_session(session)
    assert client.sessions()["data"] == []


def test_refusals_and_failures_are_typed(url, client):
    with pytest.raises(ModelError, match="No key") as failed:
        client.run("fail")
    assert failed.value.partial.status == "failed"
    for attempt, status in [
        (lambda: Client(url).run("Hi"), 401),
        (lambda: client.run("Hi", agent="absent"), 404),
        (lambda: list(client.attach("run_absent")), 404),
    ]:
        with pytest.raises(RequestError) as refused:
            attempt()
        assert refused.value.status == status
    with pytest.raises(RequestError, match="Cannot listen"):
        Agent(Script()).start_server(listen=url.removeprefix("http://"), store="other.db")


async def test_aserve_runs_async_tools_on_its_caller_s_loop(capsys):
    async def where():
        return id(asyncio.get_running_loop())

    agent = Agent(Script().calls("where").says("Done."), tools=[where])
    serving = asyncio.create_task(agent.aserve(listen="127.0.0.1:0"))
    while not (said := capsys.readouterr().out):
        await asyncio.sleep(0.01)
    events = [event async for event in Client(said.split()[-1]).astream("Go")]
    assert only(events, "tool_completed")["output"] == str(id(asyncio.get_running_loop()))
    serving.cancel()
    await asyncio.wait([serving])
    agent.start_server(listen="127.0.0.1:0").close()


SERVER = """
    import sys, time
    from runstream import Agent, Reply, Script

    def pay():
        open("payments", "a").write("x")
        time.sleep(600)

    def respond(request):
        return "Done." if len(request.messages) > 1 else Reply().call("pay")

    Agent(Script(respond), tools=[pay]).serve(listen=sys.argv[1], store="runs.db")
"""


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGINT])
def test_a_reader_follows_a_run_through_a_killed_server(stop):
    def start(address):
        server = subprocess.Popen([*program(SERVER), address], stdout=subprocess.PIPE, text=True)
        return server, server.stdout.readline().split()[-1]

    server, url = start("127.0.0.1:0")
    try:
        events = []
        for event in Client(url, reconnect_delays=[0.05] * 600).stream("Pay."):
            events.append(event)
            if event.type == "tool_called":
                eventually(lambda: Path("payments").exists() and Path("payments").read_text())
                server.kill()
                server.communicate()
                server, _ = start(url.removeprefix("http://"))
        assert [event.seq for event in events] == list(range(1, len(events) + 1))
        assert types(events)[4:6] == ["run_resumed", "tool_failed"]
        assert (events[-1].payload["output"], Path("payments").read_text()) == ("Done.", "x")
        server.send_signal(stop)
        assert server.wait(PATIENCE) == 0
    finally:
        server.kill()
        server.communicate()
