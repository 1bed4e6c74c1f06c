"""Each way of leaving a stream, with each kind of tool in flight."""

import asyncio
import os
import signal
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support import PATIENCE, eventually, program, run_program

from runstream import Agent, RunCancelled, Script, ToolContext


class Work:
    """A session whose first turn calls a tool that goes on until it is stopped."""

    def __init__(self, kind, store):
        self.stopped = threading.Event()
        self.script = Script().calls(kind).says("Next turn.")
        agent = Agent(self.script, tools=[getattr(self, kind)])
        self.session = agent.chat_session(store=store)

    def generator(self):
        try:
            while True:
                yield "working"
                time.sleep(0.01)
        finally:
            self.stopped.set()

    def function(self, call: ToolContext):
        call.output("working")
        while not call.cancelled:
            time.sleep(0.01)
        self.stopped.set()

    async def coroutine(self, call: ToolContext):
        try:
            call.output("working")
            await asyncio.Event().wait()
        finally:
            self.stopped.set()

    async def async_generator(self):
        try:
            yield "working"
            await asyncio.Event().wait()
        finally:
            self.stopped.set()

    def check(self):
        """The tool was stopped, the model heard no more, and the next turn knows what happened."""
        assert self.stopped.wait(PATIENCE)
        assert len(self.script.requests) == 1
        assert self.session.run("And now?").output == "Next turn."
        [result] = self.script.requests[1].messages[2]["parts"]
        assert result["is_error"] and "stopped during this call" in result["output"]


@pytest.fixture(params=[None, "chats.db"], ids=["memory", "stored"])
def store(request):
    return request.param


@pytest.fixture(params=["generator", "function", "coroutine", "async_generator"])
def work(request, store):
    return Work(request.param, store)


def is_working(event):
    return event.type == "tool_output_delta"


def by_break(session):
    for event in session.stream("Go"):
        if is_working(event):
            break


def by_break_from_a_kept_stream(session):
    for event in (stream := session.stream("Go")):
        if is_working(event):
            break
    assert stream.result.status == "cancelled"
    return stream


def by_exception(session):
    with pytest.raises(ZeroDivisionError) as raised:
        for event in session.stream("Go"):
            _ = 1 / (not is_working(event))
    return raised


def by_ctrl_c(session):
    press = threading.Timer(0.02, os.kill, [os.getpid(), signal.SIGINT])
    with pytest.raises(KeyboardInterrupt) as raised:
        for event in session.stream("Go"):
            if is_working(event) and not press.ident:
                press.start()
    return raised


def by_with(session):
    with session.stream("Go") as stream:
        while not is_working(next(stream)):
            pass
    return stream


def by_close(session):
    stream = session.stream("Go")
    while not is_working(next(stream)):
        pass
    stream.close()
    assert list(stream) == []
    return stream


def by_dropping(session):
    stream = session.stream("Go")
    while not is_working(next(stream)):
        pass


def by_cancel(session):
    with pytest.raises(RunCancelled):
        for event in (stream := session.stream("Go")):
            if is_working(event):
                stream.cancel()
    return stream


def by_break_from_packets(session):
    for packet in session.stream_packets("Go"):
        if "tool_output_delta" in packet:
            break


def by_break_from_a_query(session):
    for message in session.query("Go", include_partial_messages=True):
        if hasattr(message, "event") and is_working(message.event):
            break


@pytest.mark.parametrize(
    "leave",
    [
        *[by_break, by_break_from_a_kept_stream, by_exception, by_ctrl_c, by_with, by_close],
        *[by_dropping, by_cancel, by_break_from_packets, by_break_from_a_query],
    ],
)
def test_leaving_a_stream_cancels_the_run(work, leave):
    # Whatever still refers to the stream must not keep the run going.
    _kept = leave(work.session)
    assert leave is by_dropping or work.stopped.is_set()
    work.check()


async def by_async_break(session):
    async for event in (stream := session.astream("Go")):
        if is_working(event):
            break
    return stream


async def by_async_exception(session):
    with pytest.raises(ZeroDivisionError) as raised:
        async for event in session.astream("Go"):
            _ = 1 / (not is_working(event))
    return raised


async def by_cancelling_the_task(session, in_the_body=False):
    working = asyncio.Event()

    async def read():
        async for event in session.astream("Go"):
            if is_working(event):
                working.set()
                await asyncio.sleep(PATIENCE * in_the_body)

    task = asyncio.create_task(read())
    await working.wait()
    await asyncio.sleep(0.02)
    task.cancel()
    with pytest.raises(asyncio.CancelledError) as raised:
        await task
    return raised


async def by_cancelling_it_in_the_body(session):
    return await by_cancelling_the_task(session, in_the_body=True)


async def by_async_with(session):
    async with session.astream("Go") as stream:
        while not is_working(await anext(stream)):
            pass
    assert stream.result.status == "cancelled"
    return stream


async def by_aclose(session):
    stream = session.astream("Go")
    while not is_working(await anext(stream)):
        pass
    await stream.aclose()
    assert [event async for event in stream] == []
    return stream


async def by_break_from_async_packets(session):
    async for packet in session.astream_packets("Go"):
        if "tool_output_delta" in packet:
            break


@pytest.mark.parametrize(
    "leave",
    [
        *[by_async_break, by_async_exception, by_cancelling_the_task, by_cancelling_it_in_the_body],
        *[by_async_with, by_aclose, by_break_from_async_packets],
    ],
)
async def test_leaving_an_async_stream_cancels_the_run(work, leave):
    _kept = await leave(work.session)
    assert leave not in (by_async_with, by_aclose) or work.stopped.is_set()
    await asyncio.to_thread(work.check)


async def test_cancelling_arun_cancels_the_run():
    started, stopped = asyncio.Event(), asyncio.Event()

    async def work():
        try:
            started.set()
            await asyncio.Event().wait()
        finally:
            stopped.set()

    task = asyncio.create_task(Agent(Script().calls("work"), tools=[work]).arun("Go"))
    await started.wait()
    task.cancel()
    await asyncio.wait([task])
    assert stopped.is_set()


async def test_a_wait_for_one_event_can_time_out_with_the_run_left_going():
    go_on = asyncio.Event()

    async def work():
        await go_on.wait()

    async with Agent(Script().calls("work").says("Done."), tools=[work]).astream("Go") as stream:
        while (await anext(stream)).type != "tool_called":
            pass
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(anext(stream), 0.05)
        go_on.set()
        assert (await anext(stream)).type == "tool_completed"
        assert (await stream.finish()).output == "Done."


def test_leaving_kills_a_command():
    # The ids that a command sees in the sandbox are not ours, so it is known by its argument.
    command = f"sleep 600.{os.getpid()}"
    script = Script().calls("bash", {"command": f"{command} & echo started; wait"})
    for event in Agent.with_builtins(model=script, allow=["bash"]).stream("Go"):
        if is_working(event):
            assert is_alive(command)
            break
    eventually(lambda: not is_alive(command))


def is_alive(command):
    return command.encode() in subprocess.run(["ps", "-Awwo", "args="], capture_output=True).stdout


ALIVE = """
    import asyncio, sys, threading, time
    from runstream import Agent, Reply, Script, tool

    started = threading.Semaphore(0)

    def stuck():
        started.release()
        time.sleep(600)

    async def tidy():
        try:
            started.release()
            await asyncio.Event().wait()
        finally:
            open("tidied", "a").write("x")

    def chatty():
        started.release()
        while True:
            yield "x"
            time.sleep(0.001)

    reply = Reply().call("stuck").call("tidy").call("chatty")
    tools = [tool(it, read_only=True) for it in (stuck, tidy, chatty)]
    agent = Agent(Script(lambda _: reply), tools=tools)
"""


def test_the_interpreter_exits_cleanly_with_runs_alive():
    ended = run_program(
        ALIVE
        + """
    def read(runner):
        try:
            runner.run("Go")
        except RuntimeError:
            pass

    for runner in [agent, agent.chat_session(store="chats.db")]:
        threading.Thread(target=read, args=[runner], daemon=True).start()
    server = agent.start_server(listen="127.0.0.1:0", store="runs.db")
    kept = agent.stream("Go")
    while next(kept).type != "tool_output_delta":
        pass
    for _ in range(9):
        started.acquire()
    sys.exit(3)
    """
    )
    assert (ended.returncode, ended.stderr) == (3, "")
    assert Path("tidied").read_text() == "xxx"


@pytest.mark.parametrize("how", ['agent.run("Go")', 'asyncio.run(agent.arun("Go"))'])
def test_ctrl_c_ends_a_program_whose_tool_is_stuck(how):
    code = f"""{ALIVE}
    def announce():
        [started.acquire() for _ in range(3)]
        print(flush=True)

    threading.Thread(target=announce).start()
    {how}
    """
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(program(code), **pipes) as child:
        child.stdout.readline()
        child.send_signal(signal.SIGINT)
        assert child.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")
    assert Path("tidied").read_text() == "x"


def test_a_forked_child_runs_its_parent_s_agent(upstream):
    upstream.respond = lambda body: (
        [{"content": body["messages"][-1]["content"]}]
        if len(body["messages"]) > 1
        else [{"tool_calls": [{"index": 0, "id": "a", "function": {"name": "pid"}}]}]
    )
    ended = run_program(f"""
        import multiprocessing, os, warnings
        from runstream import Agent

        async def pid():
            return os.getpid()

        def is_own(_):
            return agent.run("Who?").output == str(os.getpid())

        warnings.simplefilter("ignore", DeprecationWarning)
        agent = Agent("openai-chat:m", base_url="{upstream.url}", tools=[pid])
        before = is_own(0)
        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(before, pool.map(is_own, range(2)), is_own(0))
    """)
    assert (ended.stdout, ended.stderr) == ("True [True, True] True\n", "")
