"""A session as a tree: in memory, in a store and on a server."""

import json
from datetime import datetime, timedelta

import pytest

from runstream import (
    Agent,
    AsyncClient,
    Client,
    ConfigError,
    Reply,
    RequestError,
    Script,
    SessionChange,
    Store,
    tool,
)


@tool(needs_approval=True)
def refund():
    return "Refunded."


def respond(request):
    """Says what the user has said on this branch."""
    said = [it["parts"][0]["text"] for it in request.messages if it["role"] == "user"]
    return Reply().call("refund") if said[-1] == "refund" else " ".join(said)


def echo():
    return Agent(Script(respond), tools=[refund])


class Remote:
    """A server's session, with its id bound as a `ChatSession` has it."""

    def __init__(self, client, session_id):
        self.client, self.session_id = client, session_id

    def __getattr__(self, name):
        return lambda *given, **named: getattr(self.client, name)(self.session_id, *given, **named)

    def run(self, prompt=None, **options):
        return self.client.run(prompt, session_id=self.session_id, **options)

    def stream(self, prompt=None, **options):
        return self.client.stream(prompt, session_id=self.session_id, **options)

    def runs(self):
        return self.client.runs(session_id=self.session_id)["data"][::-1]

    def info(self):
        return self.get_session()

    def delete(self):
        self.delete_session()

    def fork(self, run_id=None):
        return Remote(self.client, self.client.fork(self.session_id, run_id)["id"])


@pytest.fixture
def server():
    with echo().start_server(listen="127.0.0.1:0", store="runs.db") as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "postgres", "remote"])
def session(request):
    if request.param == "memory":
        yield echo().chat_session()
    elif request.param == "remote":
        client = Client(request.getfixturevalue("server").url)
        yield Remote(client, client.create_session()["id"])
    else:
        place = "chats.db" if request.param == "sqlite" else request.getfixturevalue("database")
        with Store(place) as store:
            yield echo().chat_session(store=store)


def code_of(action):
    with pytest.raises(RequestError) as raised:
        action()
    return raised.value.code


def test_turns_are_edited_regenerated_and_switched_between(session):
    one, two = session.run("one"), session.run("two")
    edited = session.run("2", edit=two.run_id)
    assert (edited.output, session.run("three").output) == ("one 2", "one 2 three")
    again = session.run(regenerate=two.run_id)
    assert (again.output, session.info()["head"]) == ("one two", again.run_id)
    assert session.run("1", edit=one.run_id).output == "1"
    parents = [None, one.run_id, one.run_id, edited.run_id, one.run_id, None]
    assert [it["parent"] for it in session.runs()] == parents
    session.switch(edited.run_id)
    assert session.run("3").output == "one 2 3"
    session.switch(None)
    assert session.run("anew").output == "anew"


def test_a_regenerated_turn_keeps_its_fields_unless_it_is_given_others_or_none(session):
    run_id = session.run("one", fields={"page": 1}).run_id
    for given, logged in [({}, {"page": 1}), ({"fields": {}}, None)]:
        started, *_ = session.stream(regenerate=run_id, **given)
        assert started.to_dict().get("options", {}).get("fields") == logged


def test_a_fork_goes_its_own_way_and_outlasts_its_source(session):
    one = session.run("one")
    session.run("two")
    assert session.info()["title"] == "one"
    session.rename("Counting")
    early, late = session.fork(one.run_id), session.fork()
    assert early.run("b").output == "one b"
    assert session.run("three").output == "one two three"
    session.delete()
    assert (late.run("c").output, late.info()["title"]) == ("one two c", "Counting")
    assert late.run(regenerate=one.run_id).output == "one"


def test_a_place_that_is_not_in_the_session_is_refused(session):
    one = session.run("one")
    foreign = session.fork().run("two").run_id
    for run_id in ("run_absent", foreign):
        assert code_of(lambda it=run_id: session.switch(it)) == "run_not_found"
        assert code_of(lambda it=run_id: session.fork(it)) == "run_not_found"
        assert code_of(lambda it=run_id: session.run(regenerate=it)) == "run_not_found"
    assert code_of(lambda: session.run("x", edit="run_absent")) == "run_not_found"
    assert code_of(lambda: session.rename("")) == "invalid_request"
    assert session.info()["head"] == one.run_id
    session.run("refund", pause=True)
    assert code_of(session.fork) == "session_busy"


@pytest.mark.parametrize("session", ["sqlite", "postgres", "remote"], indirect=True)
def test_a_session_is_followed_from_any_cursor_until_it_is_deleted(session):
    session.rename("Empty")
    with session.follow() as live:
        assert next(live).payload["session"]["title"] == "Empty"
        runs = [session.run("one").run_id, session.run("two").run_id]
        seen = []
        for event in live:
            if not isinstance(event, SessionChange):
                seen.append((live.cursor, event))
            if event.type == "run_completed" and event.run_id == runs[1]:
                break
        assert [it.run_id for _, it in seen if it.type == "run_started"] == runs
        for at, (cursor, _) in enumerate(seen[:-1]):
            with session.follow(after=cursor) as rest:
                assert (
                    next(it for it in rest if not isinstance(it, SessionChange)) == seen[at + 1][1]
                )
        assert code_of(lambda: next(session.follow(after="nonsense"))) == "invalid_request"
        session.delete()
        assert [it.type for it in live][-1] == "session_deleted"
    assert code_of(lambda: next(session.follow(after=cursor))) == "session_not_found"


async def test_the_async_methods_do_the_same(server):
    session = echo().chat_session(store="chats.db")
    one = await session.arun("one")
    await session.arename("Counting")
    await session.aswitch(None)
    fork = await session.afork(one.run_id)
    assert [it["id"] for it in await fork.aruns()] == [one.run_id]
    assert (await fork.ainfo())["title"] == "Counting"
    packets = fork.afollow().packets()
    cursor, data = (await anext(packets)).split("\n")[:2]
    assert cursor.startswith("id: ") and json.loads(data[6:])["type"] == "session_updated"
    await fork.adelete()
    assert "session_deleted" in [it async for it in packets][-1]

    client = AsyncClient(server.url)
    made = (await client.create_session())["id"]
    one = await client.run("one", session_id=made)
    assert (await client.run("1", edit=one.run_id)).output == "1"
    assert (await client.rename(made, "Counting"))["title"] == "Counting"
    assert (await client.switch(made, one.run_id))["head"] == one.run_id
    async with client.follow((await client.fork(made))["id"]) as stream:
        assert (await anext(stream)).payload["session"]["head"] == one.run_id


def test_a_client_searches_and_filters(server):
    client = Client(server.url)
    fruit, money = client.create_session()["id"], client.create_session()["id"]
    first = client.run("ripe quinces", session_id=fruit).run_id
    client.run("pears", session_id=fruit)
    paused = client.run("refund", session_id=money, pause=True).run_id

    def ids(page):
        return [it["id"] for it in page["data"]]

    assert ids(client.sessions(q="quinces")) == [fruit]
    assert (ids(client.runs(pending=True)), ids(client.sessions(pending=True))) == (
        [paused],
        [money],
    )
    yesterday = datetime.now() - timedelta(days=1)
    assert (len(ids(client.runs(since=yesterday))), ids(client.runs(until=yesterday))) == (3, [])
    assert len(client.messages(fruit, head=first)["data"]) == 2


def test_what_needs_a_store_says_so():
    session = echo().chat_session()
    for action in (session.follow, session.attach, session.cancel):
        with pytest.raises(ConfigError, match="needs a session with a `store`"):
            action()
