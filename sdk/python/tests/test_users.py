import base64
import json
import queue
import threading
import time
from datetime import datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from support import PATIENCE

from runstream import (
    Agent,
    AsyncClient,
    Client,
    ConfigError,
    File,
    InvalidSignature,
    Reply,
    RequestError,
    Script,
    Store,
    ToolContext,
    verify_webhook,
)

KEY = "key-for-tests-0123456789"
SECRET = "whsec_" + base64.b64encode(b"a secret that is only for this test").decode()
ANN = "ann/é?&#%"


def sign_in(call: ToolContext) -> str:
    return f"{call.user}: {call.secret('CRM')[::-1]}"


def obey(request):
    """Signs in, reads the last row of an upload, or repeats what it was last given."""
    parts = request.messages[-1]["parts"]
    text = "".join(part.get("text") or part.get("output") or "" for part in parts)
    if text == "sign in":
        return Reply().call("sign_in")
    if text.startswith("last row"):
        path = text.split('with path "')[1].split('"')[0]
        return Reply().call("read_file", {"path": path, "offset": 100_000})
    return text


@pytest.fixture
def agent(tmp_path, monkeypatch):
    monkeypatch.setenv("RUNSTREAM_SECRETS_KEY", "5a" * 32)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    Path("root").mkdir()
    return Agent.with_builtins("root", model=Script(obey), builtins=["read_file"], tools=[sign_in])


def serving(agent, **settings):
    return agent.start_server(listen="127.0.0.1:0", api_key=KEY, store="runs.db", **settings)


class Stored:
    """A user's turns in a store of this process."""

    def __init__(self, agent, store):
        self.agent, self.records = agent, store

    def say(self, user, session_id, prompt, metadata=None, **options):
        chat = self.agent.chat_session(session_id, store=self.records, user=user, metadata=metadata)
        return chat.run(prompt, **options)


class Served:
    """The same on a server."""

    def __init__(self, client):
        self.records = client

    def say(self, user, session_id, prompt, metadata=None, **options):
        self.records.create_session(id=session_id, user=user, metadata=metadata)
        return self.records.run(prompt, session_id=session_id, **options)


@pytest.fixture(params=["sqlite", "postgres", "server"])
def place(request, agent):
    if request.param == "server":
        with serving(agent) as server:
            yield Served(Client(server.url, api_key=KEY))
    else:
        where = "chats.db" if request.param == "sqlite" else request.getfixturevalue("database")
        with Store(where) as store:
            yield Stored(agent, store)


def ids(page):
    return [entry["id"] for entry in page["data"]]


def refusal(request, *arguments, **options):
    with pytest.raises(RequestError) as raised:
        request(*arguments, **options)
    return raised.value


def test_a_user_s_chats_are_listed_searched_and_deleted(place):
    records = place.records
    first = place.say(ANN, "bills", "The invoice", metadata={"pinned": True})
    second = place.say(ANN, "bills", "More")
    place.say(ANN, "trip", "Oslo")
    place.say("bo", "other", "My invoice")

    assert ids(records.sessions(user=ANN)) == ["trip", "bills"]
    [found] = records.sessions(user=ANN, q="invoice")["data"]
    assert (found["id"], found["user"], found["metadata"]) == ("bills", ANN, {"pinned": True})
    assert refusal(place.say, "bo", "bills", "Mine now").code == "session_exists"

    records.delete_run(second.run_id)
    records.delete_session("trip")
    assert ids(records.runs(user=ANN)) == [first.run_id]


def test_a_tool_has_its_own_user_s_secret(place):
    records = place.records
    records.set_secret(ANN, "CRM", "hush-ann")
    records.set_secret("bo", "CRM", "hush-bo")
    assert [secret["name"] for secret in records.secrets(ANN)] == ["CRM"]
    assert place.say(ANN, "a", "sign in").output == f"{ANN}: nna-hsuh"
    assert place.say("bo", "b", "sign in").output == "bo: ob-hsuh"

    records.delete_secret(ANN, "CRM")
    assert "CRM" in place.say(ANN, "a", "sign in").output
    assert refusal(records.delete_secret, ANN, "CRM").code == "secret_not_found"
    with pytest.raises(TypeError, match="is a string, not int"):
        records.set_secret(ANN, "PIN", 1234)


def test_an_upload_reaches_the_model_or_the_user_s_workspace(place):
    records = place.records
    Path("orders.csv").write_text("".join(f"{row + 1},kettle\n" for row in range(100_000)))
    large = records.upload(Path("orders.csv"), user=ANN)
    assert (large["name"], large["size"]) == ("orders.csv", Path("orders.csv").stat().st_size)
    assert "100000,kettle" in place.say(ANN, "a", "last row", files=[large]).output

    small = records.upload(File("a.txt", b"Milk"), name="list.txt", user=ANN)
    answer = place.say(ANN, "a", "Buy", files=[{"id": small["id"]}, File("b.txt", b"Eggs")]).output
    assert "Milk" in answer and "list.txt" in answer and "Eggs" in answer
    assert refusal(place.say, "bo", "b", "Buy", files=[small]).code == "file_not_found"
    records.delete_file(small["id"])
    assert refusal(place.say, ANN, "a", "Buy", files=[small]).code == "file_not_found"

    assert "absent.csv" in str(refusal(records.upload, "absent.csv"))
    with pytest.raises(TypeError, match="a path or a File"):
        records.upload(b"Milk", name="a")


def test_erasing_a_user_leaves_only_their_usage(place):
    records = place.records
    used = place.say(ANN, "a", "Hello").usage
    place.say("bo", "b", "Hello")
    records.set_secret(ANN, "CRM", "hush-ann")
    upload = records.upload(File("a.txt", b"Milk"), user=ANN)
    [total] = records.usage(user=ANN, since=datetime.now() - timedelta(days=1))["data"]
    assert (total["runs"], total["input_tokens"]) == (1, used.input_tokens)

    records.erase_user(ANN)
    assert ids(records.sessions()) == ["b"] and records.secrets(ANN) == []
    assert refusal(records.delete_file, upload["id"]).code == "file_not_found"
    assert {it["user"]: it["runs"] for it in records.usage(by="user")["data"]} == {None: 1, "bo": 1}


def test_a_stored_session_shows_nothing_to_another_user(agent):
    with Store("chats.db") as store:
        own = agent.chat_session("s", store=store, user="ann", metadata={"a": 1})
        run_id = own.run("Private").run_id
        other = agent.chat_session("s", store=store, user="bo")
        assert (other.history, other.runs(), other.info()["title"]) == ([], [], None)
        assert refusal(other.attach(run_id).finish).code == "run_not_found"
        assert refusal(other.rename, "Mine").code == refusal(other.fork).code == "session_exists"
        assert refusal(next, other.follow()).code == "session_exists"
        other.delete()

        own.set_metadata({"b": 2})
        assert own.run("More").output == "More"
        info = own.fork().info()
        assert (info["user"], info["metadata"], info["title"]) == ("ann", {"b": 2}, "Private")


def test_what_needs_a_store_says_so(agent):
    with pytest.raises(TypeError, match="need a `store`"):
        agent.chat_session(user="ann")
    with pytest.raises(ConfigError, match="with a `store`"):
        agent.chat_session().set_metadata({})
    with pytest.raises(TypeError, match="An upload goes to"):
        agent.run("Buy", files=[{"id": "file_1"}])


async def test_the_async_side_gives_the_same(agent):
    with serving(agent) as server, Store("chats.db") as store:
        client = AsyncClient(server.url, api_key=KEY)
        await client.create_session(id="s", user="ann")
        assert (await client.set_metadata("s", {"a": 1}))["metadata"] == {"a": 1}
        assert (await client.create_token(session_id="s"))["scopes"] == ["read", "send", "cancel"]
        chat = agent.chat_session("s", store=store, user="ann")
        await chat.aset_metadata({"a": 1})

        for records, prefix, run in [
            (client, "", lambda **options: client.run("Buy", session_id="s", **options)),
            (store, "a", lambda **options: chat.arun("Buy", **options)),
        ]:

            def ask(name, *arguments, records=records, prefix=prefix, **options):
                return getattr(records, prefix + name)(*arguments, **options)

            upload = await ask("upload", File("a.txt", b"Milk"), user="ann")
            result = await run(files=[upload])
            assert "Milk" in result.output
            await ask("delete_file", upload["id"])
            await ask("delete_run", result.run_id)
            assert ids(await ask("runs")) == []
            assert (await ask("usage"))["data"][0]["runs"] == 1
            assert (await ask("sessions", user="ann"))["data"][0]["metadata"] == {"a": 1}
            await ask("delete_session", "s")
            assert ids(await ask("sessions")) == []
            for name in ("A", "B"):
                await ask("set_secret", "ann", name, "hush")
            await ask("delete_secret", "ann", "A")
            assert [secret["name"] for secret in await ask("secrets", "ann")] == ["B"]
            await ask("erase_user", "ann")
            assert await ask("secrets", "ann") == []


def test_a_user_s_token_reaches_only_their_sessions(agent):
    with serving(agent) as server:
        backend = Client(server.url, api_key=KEY)
        backend.create_session(id="other", user="bo")
        minted = backend.create_token(
            user="ann", agents=["default"], scopes=["read", "send"], expires_in=timedelta(hours=1)
        )
        assert minted["scopes"] == ["read", "send"]
        browser = Client(server.url, api_key=minted["token"])
        own = browser.create_session()
        assert own["user"] == "ann" and ids(browser.sessions()) == [own["id"]]
        assert browser.run("Hi", session_id=own["id"]).output == "Hi"
        assert refusal(browser.get_session, "other").status == 404
        assert refusal(browser.usage).status == 403


def test_a_remote_run_has_its_own_user_instructions_model_and_tools():
    large = Script(name="large").says("Hei.")
    agent = Agent(Script(), models=[large], tools=[sign_in], instructions_template="Help {{user}}.")
    with serving(agent) as server:
        options = {"user": "ann", "instructions": "In Norwegian.", "model": "large", "tools": []}
        assert Client(server.url, api_key=KEY).run("Hi", **options).output == "Hei."
    [request] = large.requests
    assert (request.instructions, request.tools) == ("Help ann.\n\nIn Norwegian.", [])


def test_a_server_takes_a_quota_and_a_limit_on_files(agent):
    with serving(agent, quota={"runs": 1, "per": timedelta(hours=1)}, max_file_bytes=3) as server:
        client = Client(server.url, api_key=KEY, reconnect_delays=[1000])
        client.run("Hi", user="ann")
        error = refusal(client.run, "Hi", user="ann")
        assert (error.code, error.status) == ("quota_exceeded", 429)
        assert 3000 < error.retry_after <= 3601
        assert client.run("Hi", user="bo").output == "Hi"
        assert refusal(client.upload, File("a.txt", b"Milk")).code == "body_too_large"
    with pytest.raises(ConfigError, match="quota"):
        serving(agent, quota={"run": 1})


def test_a_server_s_webhook_is_verified(agent, monkeypatch):
    received = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.put((self.rfile.read(int(self.headers["content-length"])), self.headers))
            self.send_response(204)
            self.end_headers()

    monkeypatch.setenv("WEBHOOK_SECRET", SECRET)
    with HTTPServer(("127.0.0.1", 0), Receiver) as backend:
        threading.Thread(target=backend.handle_request, daemon=True).start()
        webhook = {"url": f"http://127.0.0.1:{backend.server_port}", "secret_env": "WEBHOOK_SECRET"}
        with serving(agent, webhooks={"default": webhook}) as server:
            run_id = Client(server.url, api_key=KEY).run("Hi", user=ANN).run_id
            body, headers = received.get(timeout=PATIENCE)

    event = verify_webhook(body, headers, SECRET)
    assert event["type"] == "run.completed"
    assert (event["data"]["run_id"], event["data"]["user"]) == (run_id, ANN)


class TestVerifying:
    """On the example that the libraries of Standard Webhooks test with."""

    secret, body, sent = (
        "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw",
        '{"test": 2432232314}',
        1614265330,
    )
    signature = "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="

    @pytest.fixture(autouse=True)
    def then(self, monkeypatch):
        monkeypatch.setattr(time, "time", lambda: self.sent + 60)

    def verify(self, body=body, secret=secret, **changes):
        given = {"id": "msg_p5jXN8AQM9LWM0D4loKWxJek", "timestamp": str(self.sent)}
        given |= {"signature": self.signature, **changes}
        return verify_webhook(body, {f"Webhook-{name}": it for name, it in given.items()}, secret)

    def test_one_right_signature_is_enough(self):
        assert self.verify() == json.loads(self.body)
        assert self.verify(self.body.encode(), signature=f"v2,é v1,AAAA {self.signature}")

    @pytest.mark.parametrize(
        ("changes", "why"),
        [
            ({"body": "{}"}, "not signed"),
            ({"id": "msg_2"}, "not signed"),
            ({"secret": SECRET}, "not signed"),
            ({"signature": ""}, "no `webhook-signature`"),
            ({"timestamp": str(sent - 600)}, "5 minutes"),
            ({"timestamp": "9" * 5000}, "5 minutes"),
            ({"timestamp": "nan"}, "5 minutes"),
        ],
    )
    def test_anything_else_is_refused(self, changes, why):
        with pytest.raises(InvalidSignature, match=why):
            self.verify(**changes)

    @pytest.mark.parametrize("secret", [None, "whsec_", "not base64!"])
    def test_a_blank_or_broken_secret_verifies_nothing(self, secret):
        with pytest.raises(ConfigError, match="must be base64"):
            self.verify(secret=secret)
