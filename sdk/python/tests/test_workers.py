"""Several worker processes on one PostgreSQL database."""

import json
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from support import PACKAGE, eventually

from runstream import Agent, Client, Script, Store

ROUNDS = 15
"""How often a race is run."""


class Worker:
    """A process of worker.py. To call it evaluates an expression there."""

    def __init__(self, label, database, settings):
        command = [
            sys.executable,
            PACKAGE / "tests/worker.py",
            label,
            database,
            json.dumps(settings),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.process = subprocess.Popen(command, text=True, **pipes)

    def send(self, expression):
        print(expression, file=self.process.stdin, flush=True)

    def receive(self):
        return json.loads(self.process.stdout.readline())

    def __call__(self, expression):
        self.send(expression)
        return self.receive()


@pytest.fixture
def worker(database):
    Path("now").touch()
    with ExitStack() as stack:

        def start(label, **settings):
            started = Worker(label, database, settings)
            stack.enter_context(started.process)
            stack.callback(started.process.kill)
            return started

        yield start


def started(file):
    """The label of the worker whose tool waits for the file."""
    mark = Path(f"{file}.started")
    return mark.read_text() if mark.exists() else None


def test_a_turn_goes_on_in_the_worker_that_approves_it(worker):
    a, b = worker("a"), worker("b")
    a("begin('other', 'look never')")
    for round in range(ROUNDS):
        assert a(f"chat('s{round}').run('refund now', pause=True).status") == "paused"
        assert b(f"chat('s{round}').run(decisions=approvals('s{round}')).output") == "b heard b"
    assert b("chat('other').runs()[0]['status']") == "running"


def test_a_server_with_an_agent_of_the_same_name_takes_no_turn(worker, database):
    a, b = worker("a", name="clerk"), worker("b", name="clerk")
    b("store.recover(agent)")
    served = Agent(Script(lambda _: "the server"), name="clerk")
    with served.start_server(listen="127.0.0.1:0", store=database) as server:
        client = Client(server.url)
        for round in range(ROUNDS):
            assert a("chat('s').run('look now').output") == "a heard a"
            assert client.run(f"Hi {round}", agent="clerk").output == "the server"

        # A decision that is made at the server is carried out by a worker that recovers.
        run_id = a("chat('s').run('refund now', pause=True).run_id")
        client.decide(run_id, a("approvals('s')"))
        assert client.attach(run_id).finish().output == "b heard b"


def test_a_second_prompt_is_refused_and_stops_no_approved_call(worker):
    a, b = worker("a"), worker("b")
    a("chat('s').run('refund later', pause=True)")
    a.send("chat('s').run(decisions=approvals('s')).output")
    eventually(lambda: started("later"))
    assert b("chat('s').run('Hello')") == {"error": "session_busy"}
    Path("later").touch()
    assert a.receive() == "a heard a"


def test_an_approval_that_is_sent_twice_at_once_runs_its_tool(worker):
    a, b = worker("a"), worker("b")
    for round in range(ROUNDS):
        run_id = a(f"chat('s{round}').run('refund now', pause=True).run_id")
        decisions = a(f"approvals('s{round}')")
        decide = f"chat('s{round}').decide({decisions})"
        a.send(f"at_once(lambda: {decide})")
        b.send(f"at_once(lambda: {decide})")
        assert a.receive() + b.receive() == 1
        output = a(f"chat('s{round}').attach('{run_id}').finish().output")
        assert output in ("a heard a", "b heard b")


def test_a_prompt_and_an_approval_that_race_do_not_both_win(worker):
    a, b = worker("a"), worker("b")
    for round in range(ROUNDS):
        a(f"chat('s{round}').run('refund now', pause=True)")
        decisions = a(f"approvals('s{round}')")
        b("chat('s').info()")
        b.send(f"chat('s{round}').run('Hello').output")
        a.send(f"chat('s{round}').decide({decisions})")
        was_approved, answer = a.receive() is None, b.receive()
        assert answer in ("b heard Hello", {"error": "session_busy"})
        status = a(f"list(chat('s{round}').attach(chat('s{round}').runs()[0]['id']))[-1].payload")
        assert status == {"error": "cancelled"} or was_approved
        assert status.get("output") == "a heard a" or not was_approved


def test_any_worker_follows_steers_decides_and_cancels(worker):
    a, b = worker("a"), worker("b")
    a("begin('s', 'look later')")
    eventually(lambda: started("later"))
    assert b("[next(chat('s').attach(after=n)).seq for n in (0, 2)]") == [1, 3]
    b("chat('s').steer('refund now')")
    Path("later").touch()
    eventually(lambda: b("chat('s').runs()[0]['status']") == "paused")
    assert b(
        "[json.loads(it.split('data: ')[1])['type'] for it in chat('s').stream_packets()]"
    ) == ["run_paused"]
    b("chat('s').decide(approvals('s'))")
    assert a("chat('s').attach().finish().output") == "b heard b"

    a("begin('s', 'look never')")
    b("chat('s').cancel()")
    assert a("chat('s').attach().finish()") == {"error": "cancelled"}


def test_a_worker_that_only_watches_a_turn_does_not_stop_it_by_leaving(worker):
    a, b = worker("a"), worker("b")
    a("begin('s', 'look later')")
    eventually(lambda: started("later"))
    b("((it := chat('s').stream()).steer('More.'), it.close())")
    b("(next(it := chat('s').attach()), it.close())")
    Path("later").touch()
    assert b("chat('s').attach().finish().output") == "a heard More."


@pytest.mark.parametrize("ending", ["killed", "closed"])
def test_another_worker_continues_the_turn_of_one_that_has_gone(worker, ending):
    a, b = worker("a", name="clerk"), worker("b", name="clerk", instructions="A newer release.")
    b("store.recover(agent)")
    a("begin('s', 'look later')")
    eventually(lambda: started("later") == "a")
    a.process.kill() if ending == "killed" else a("store.close()")
    eventually(lambda: started("later") == "b")
    Path("later").touch()
    assert b("chat('s').attach().finish().output") == "b heard b"


def test_an_agent_with_no_name_recovers_only_the_turns_of_one_just_like_it(worker):
    gone, b = worker("gone", instructions="Sell."), worker("b", instructions="Buy.")
    b("store.recover(agent)")
    gone("begin('sell', 'look sold')")
    gone("globals().update(agent=make(instructions='Buy.'))")
    gone("begin('buy', 'look bought')")
    eventually(lambda: started("sold") and started("bought"))
    gone.process.kill()
    eventually(lambda: started("bought") == "b")
    assert b("chat('sell').runs()[0]['status']") == "queued"
    worker("c", instructions="Sell.")("store.recover(agent)")
    eventually(lambda: started("sold") == "c")


def test_a_run_with_no_prompt_waits_for_a_dead_worker_s_turn_and_continues_it(worker):
    a, b = worker("a"), worker("b")
    a("begin('s', 'look later')")
    eventually(lambda: started("later"))
    a.process.kill()
    a.process.wait()
    Path("later").touch()
    assert b("chat('s').run().output") == "b heard b"


def test_of_two_first_prompts_one_runs_and_in_its_own_worker(worker, database):
    a, b = worker("a"), worker("b")
    a.send("begin('s', 'look a')")
    b.send("begin('s', 'look b')")
    refused = [it.receive() == {"error": "session_busy"} for it in (a, b)]
    assert sorted(refused) == [False, True]
    winner = "ab"[refused.index(False)]
    eventually(lambda: started(winner) == winner)
    with Store(database) as store:
        assert len(Agent(Script()).chat_session("s", store=store).runs()) == 1
