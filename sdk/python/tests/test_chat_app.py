"""The FastAPI example, in real uvicorn processes."""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import ExitStack
from pathlib import Path

import httpx
import pytest
from support import PACKAGE, PATIENCE
from websockets.sync.client import connect

APP = """
import os
from chat_app import chat_app, order_status
from runstream import Agent

agent = Agent(
    "openai-chat:mock",
    base_url=os.environ["MODEL_URL"],
    name="support",
    tools=[order_status],
    ask=["order_status"],
)
app = chat_app(agent, os.environ["CHAT_STORE"])
"""


@pytest.fixture
def go_on(upstream):
    """The model stops in the middle of a story until this is set."""
    go_on = threading.Event()

    def respond(body):
        last = body["messages"][-1]["content"]
        if last == "Order 7?":
            call = {"name": "order_status", "arguments": '{"order_id": 7}'}
            yield {"tool_calls": [{"index": 0, "id": "a", "function": call}]}
        elif last == "A story.":
            yield {"content": "Once"}
            go_on.wait(PATIENCE)
            yield {"content": " upon a time."}
        else:
            yield {"content": f"Heard {last}"}

    upstream.respond = respond
    yield go_on
    go_on.set()


@pytest.fixture
def uvicorn(upstream, go_on):
    """Starts a worker, and gives a client of it. Each has its own port, so a test picks one."""
    Path("app.py").write_text(APP)
    with ExitStack() as stack:

        def start(store):
            path = os.pathsep.join([str(PACKAGE / "examples"), os.environ.get("PYTHONPATH", "")])
            given = {"MODEL_URL": upstream.url, "CHAT_STORE": store, "PYTHONPATH": path}
            with socket.create_server(("127.0.0.1", 0)) as listener:
                options = ["--fd", str(listener.fileno()), "--log-level", "warning"]
                process = subprocess.Popen(
                    [sys.executable, "-B", "-m", "uvicorn", "app:app", *options],
                    env={**os.environ, **given},
                    pass_fds=[listener.fileno()],
                )
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/chats"
            stack.enter_context(process)
            stack.callback(process.kill)
            web = stack.enter_context(httpx.Client(base_url=url, trust_env=False, timeout=PATIENCE))
            web.process = process
            return web

        yield start


@pytest.fixture(params=["one worker on sqlite", "two workers on postgres"])
def workers(request, uvicorn):
    if "sqlite" in request.param:
        return [uvicorn("chats.db")] * 2
    database = request.getfixturevalue("database")
    return uvicorn(database), uvicorn(database)


def read(web, method, path, until, **options):
    """The events up to the first of a type, and its cursor. The connection is then dropped."""
    events = []
    with web.stream(method, path, **options) as response:
        assert response.status_code == 200
        for line in response.iter_lines():
            if line.startswith("id: "):
                cursor = line[4:]
            elif line.startswith("data: "):
                events.append(json.loads(line[6:]))
                if events[-1]["type"] == until:
                    return events, cursor
    pytest.fail(f"no {until} in {events}")


def text(events):
    return "".join(it["text"] for it in events if it["type"] == "text_delta")


def test_an_answer_survives_a_refresh(workers, go_on, upstream):
    a, b = workers
    read(a, "POST", "/s", "text_delta", json={"message": "A story."})
    before, cursor = read(b, "GET", "/s/events", "text_delta")
    assert b.post("/s", json={"message": "Hello?"}).status_code == 409
    go_on.set()
    after, _ = read(a, "GET", "/s/events", "run_completed", headers={"Last-Event-ID": cursor})
    assert (text(before), text(after), after[-1]["status"]) == (
        "Once",
        " upon a time.",
        "completed",
    )
    assert len(upstream.requests) == 1


def test_a_turn_is_approved_and_stopped_from_any_worker(workers):
    a, b = workers
    read(a, "POST", "/s", "run_paused", json={"message": "Order 7?"})
    assert b.post("/s", json={"message": " "}).status_code == 400
    [pause], _ = read(b, "POST", "/s", "run_paused", json={})
    assert b.post("/s/decisions", json={pause["pending"][0]["call_id"]: True}).status_code == 202
    assert "shipped" in read(a, "GET", "/s/events", "run_completed")[0][-1]["output"]

    read(a, "POST", "/t", "text_delta", json={"message": "A story."})
    assert b.post("/t/steer", json={"message": "Shorter."}).status_code == 202
    assert b.post("/t/cancel").status_code == 202
    events, _ = read(a, "GET", "/t/events", "run_completed")
    assert events[-1]["status"] == "cancelled" and "Shorter." in json.dumps(events)


def test_an_answer_survives_the_death_of_its_worker(uvicorn, database, go_on):
    a, b = uvicorn(database), uvicorn(database)
    read(a, "POST", "/s", "text_delta", json={"message": "A story."})
    a.process.kill()
    a.process.wait()
    go_on.set()
    events, _ = read(b, "GET", "/s/events", "run_completed")
    assert [it["reason"] for it in events if it["type"] == "run_resumed"] == ["crash"]
    assert events[-1]["output"] == "Once upon a time."


def test_the_websocket_gives_events_and_refusals(uvicorn):
    with connect(f"{uvicorn('chats.db').base_url}s".replace("http", "ws"), proxy=None) as chat:
        chat.send(" ")
        assert "blank" in json.loads(chat.recv())["error"]["message"]
        chat.send("Hi")
        last = next(it for it in map(json.loads, chat) if it["type"] == "run_completed")
    assert last["output"] == "Heard Hi"
