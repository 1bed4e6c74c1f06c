import asyncio
import base64
import contextvars
import dataclasses
import datetime
import enum
import functools
import json
import threading
from typing import Annotated, Literal

import anyio
import numpy
import pandas
import polars
import pytest
from pydantic import BaseModel, Field
from support import PATIENCE, ROOT, calling, missing, only

from runstream import (
    Agent,
    Decision,
    File,
    McpServer,
    Reply,
    Script,
    ToolContext,
    ToolOutputChunk,
    tool,
)


def outcome(function, arguments=None, **settings):
    events = list(calling(function, arguments, **settings).stream("Go"))
    [end] = [it.payload for it in events if it.type in ("tool_completed", "tool_failed")]
    return end.get("output", end.get("error"))


class Place(BaseModel):
    city: str


class Unit(enum.Enum):
    CELSIUS = "C"


def test_the_schema_comes_from_the_hints_and_the_docstring():
    @tool
    def forecast(
        call: ToolContext,
        json: "Literal['a', 'b']",
        days: Annotated[int, Field(ge=1)] = 3,
        _tags: list[str] = Field(default_factory=list, description="Any."),
    ):
        """The weather.

        For some days.

        Args:
            days: How many.
        """
        return days

    assert (forecast.name, forecast.description) == ("forecast", "The weather.\n\nFor some days.")
    assert forecast.parameters == {
        "type": "object",
        "additionalProperties": False,
        "required": ["json"],
        "properties": {
            "json": {"type": "string", "enum": ["a", "b"]},
            "days": {"type": "integer", "minimum": 1, "default": 3, "description": "How many."},
            "_tags": {"type": "array", "items": {"type": "string"}, "description": "Any."},
        },
    }
    assert forecast(None, "a") == 3


def test_arguments_arrive_as_their_types():
    def plan(place: Place, /, day: datetime.date, unit: Unit = Unit.CELSIUS, note=None):
        return repr((place, day, unit, note))

    expected = (Place(city="Oslo"), datetime.date(2026, 1, 2), Unit.CELSIUS, None)
    assert outcome(plan, {"place": {"city": "Oslo"}, "day": "2026-01-02"}) == repr(expected)
    for wrong in [{"day": "soon"}, {"day": "2026-01-02", "unti": "C"}]:
        assert outcome(plan, {"place": {"city": "Oslo"}, **wrong})["code"] == "invalid_arguments"


def test_methods_partials_and_wrapped_coroutines_are_tools():
    class Shop:
        stock = 7

        @tool
        def count(self, extra: int):
            return self.stock + extra

    def scale(factor: int, value: int):
        return factor * value

    async def wrapped(value: int):
        return value + 1

    wrapper = functools.wraps(wrapped)(lambda value: wrapped(value))
    reply = Reply().call("count", {"extra": 1}).call("scale", {"value": 2})
    script = Script().reply(reply.call("wrapped", {"value": 2})).says("Done.")
    Agent(script, tools=[Shop().count, functools.partial(scale, factor=5), wrapper]).run("Go")
    assert [part["output"] for part in script.requests[1].messages[-1]["parts"]] == ["8", "10", "3"]


def joined():
    yield "a"
    yield ToolOutputChunk("b", {"rows": 2})


def returning():
    yield from joined()
    return {"total": 2}


async def awaited():
    for item in joined():
        yield item


@pytest.mark.parametrize(
    ("function", "output"), [(joined, "ab"), (returning, '{"total":2}'), (awaited, "ab")]
)
def test_a_generator_streams(function, output):
    events = list(calling(function).stream("Go"))
    deltas = [event.payload for event in events if event.type == "tool_output_delta"]
    assert [(it["text"], it.get("metadata")) for it in deltas] == [("a", None), ("b", {"rows": 2})]
    assert only(events, "tool_completed")["output"] == output


@dataclasses.dataclass
class Point:
    x: float


FRAME = {"region": ["North", "South"], "sales": [1, 2]}


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("plain", "plain"),
        ("bad \udcff name", "bad ? name"),
        (None, ""),
        ({"a": [1, True, "é"]}, '{"a":[1,true,"é"]}'),
        ([Place(city="Oslo"), Point(float("nan"))], '[{"city":"Oslo"},{"x":null}]'),
        ({"n": numpy.int64(3), "v": numpy.arange(2)}, '{"n":3,"v":[0,1]}'),
        (pandas.DataFrame(FRAME), "region,sales\nNorth,1\nSouth,2\n"),
        (pandas.DataFrame(FRAME).groupby("region").sum(), "region,sales\nNorth,1\nSouth,2\n"),
        (pandas.DataFrame(FRAME).set_index("region")["sales"], "region,sales\nNorth,1\nSouth,2\n"),
        (polars.DataFrame(FRAME), "region,sales\nNorth,1\nSouth,2\n"),
        ({"top": pandas.DataFrame(FRAME).head(1)}, '{"top":[{"region":"North","sales":1}]}'),
        (pandas.DataFrame({"sales": [120, 80]}, index=[2025, 2026]), ",sales\n2025,120\n2026,80\n"),
        (pandas.Series([5, 5, 7]).value_counts(), ",count\n5,2\n7,1\n"),
        ([pandas.DataFrame({"v": [1, 2]}).describe().head(1)], '[[{"index":"count","v":2.0}]]'),
        (
            [pandas.DataFrame(FRAME).set_index("region", drop=False).head(1)],
            '[[{"region":"North","sales":1}]]',
        ),
        ([{"t": pandas.NaT}, pandas.DataFrame({"t": [pandas.NaT]})], '[{"t":null},[{"t":null}]]'),
        ([{"a": 1}.keys(), range(2)], '[["a"],[0,1]]'),
        (File("note.txt", b"hi"), '\n<file name="note.txt">\nhi\n</file>\n'),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_result_becomes_text(value, text):
    def give():
        return value

    assert outcome(give) == text


def test_a_large_frame_is_cut_between_rows_and_says_so():
    def give():
        return pandas.DataFrame({"n": range(1_000_000)})

    *rows, note = outcome(give, max_tool_output=1000).splitlines()
    assert rows == ["n", *map(str, range(len(rows) - 1))] and len(rows) > 200
    assert note == f"[The first {len(rows) - 1} of 1000000 rows.]"


def test_an_image_reaches_the_model():
    png = b"\x89PNG\r\n\x1a\n" + bytes(20)

    def plot():
        return File("plot.png", png)

    [file] = only(calling(plot).stream("Go"), "tool_completed")["files"]
    assert (file["media_type"], base64.b64decode(file["data"])) == ("image/png", png)


def raises():
    raise KeyError("sales")


async def raises_later():
    raise OSError


def exits():
    raise SystemExit(2)


async def cancels_itself():
    raise asyncio.CancelledError


def yields_a_number():
    yield 1


def gives_a_lock():
    return threading.Lock()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (raises, "KeyError: 'sales'"),
        (raises_later, "OSError"),
        (exits, "SystemExit: 2"),
        (cancels_itself, "CancelledError"),
        (yields_a_number, "yields str or ToolOutputChunk, not int"),
        (gives_a_lock, "a lock cannot be written as JSON"),
    ],
)
def test_an_exception_fails_the_call_and_the_run_goes_on(function, message):
    assert message in outcome(function)["message"]


def test_a_time_out_stops_a_call():
    @tool(timeout=0.05)
    async def slow():
        await asyncio.Event().wait()

    assert outcome(slow)["code"] == "timeout"


@pytest.mark.parametrize("store", [None, "chats.db"])
async def test_tools_at_any_depth_get_their_own_caller_s_loop_and_context(store):
    user = contextvars.ContextVar("user")

    async def where(call: ToolContext):
        return [id(asyncio.get_running_loop()), user.get(), call.context]

    def script(name, arguments):
        def respond(request):
            said = request.messages[-1]["parts"][0]
            return said.get("output") or Reply().call(name, arguments)

        return Script(respond)

    helper = Agent(script("where", {}), name="helper", tools=[where])
    agent = Agent(script("helper", {"task": "Look."}), delegates=[helper])

    async def ask(name):
        user.set(name)
        result = await agent.chat_session(store=store).arun("Where?", context={"id": name})
        assert json.loads(result.output) == [id(asyncio.get_running_loop()), name, {"id": name}]

    await asyncio.gather(ask("ann"), ask("bo"), asyncio.to_thread(asyncio.run, ask("cy")))


async def test_plain_tools_run_together_and_leave_the_loop_free():
    loop, together = asyncio.get_running_loop(), threading.Barrier(3, timeout=PATIENCE)

    def wait():
        together.wait()
        return asyncio.run_coroutine_threadsafe(asyncio.sleep(0, "free"), loop).result(PATIENCE)

    script = Script().reply(Reply().call("wait").call("wait").call("wait")).says("Done.")
    await Agent(script, tools=[tool(wait, read_only=True)]).arun("Go")
    assert [part["output"] for part in script.requests[1].messages[-1]["parts"]] == ["free"] * 3


def test_an_mcp_server_s_tools_are_called():
    folder = ROOT / "crates/tools/tests/node/node_modules/@modelcontextprotocol/server-everything"
    if not folder.exists():
        missing("MCP's reference server")
    server = McpServer.stdio("ref", "node", [folder / "dist/index.js"], only_tools=["echo"])
    script = Script().calls("ref__echo", {"message": "hi"}).says("Done.")
    with Agent(script, mcp=[server], allow=["ref__echo"]) as agent:
        assert [it["name"] for it in agent.tools] == ["ref__echo"]
        assert only(agent.stream("Go"), "tool_completed")["output"] == "Echo: hi"


def test_an_mcp_server_s_form_is_filled_in_and_its_tools_are_found_by_search():
    folder = ROOT / "crates/tools/tests/node"
    if not (folder / "node_modules").exists():
        missing("MCP's SDK")
    server = McpServer.stdio("shop", "node", [folder / "shop.mjs"])
    script = Script().calls("shop__ship", {}).says("Done.")

    def fill_in(request):
        assert request.reason == "elicitation" and request.message.startswith("shop: Where to?")
        return Decision.answer({name: "Ada" for name in request.schema["required"]})

    settings = {"allow": ["*"], "on_input": fill_in, "tool_search_threshold": 2}
    with Agent(script, mcp=[server], **settings) as agent:
        assert '"name":"Ada"' in only(agent.stream("Go"), "tool_completed")["output"]
    assert [it["name"] for it in script.requests[0].tools] == ["search_tools"]


async def healthy():
    return "well"


def test_an_async_tool_can_run_an_agent_without_awaiting_it():
    def on_a_thread():
        return outcome(healthy, tool_timeout=PATIENCE)

    async def blocks_its_loop():
        return outcome(healthy, tool_timeout=PATIENCE) + outcome(on_a_thread)

    assert outcome(blocks_its_loop) == "wellwell"


@pytest.mark.parametrize("stop", [SystemExit, KeyboardInterrupt])
def test_a_task_that_stops_its_loop_fails_one_call_only(stop):
    async def child():
        raise stop

    async def parent():
        await asyncio.gather(child())

    assert outcome(parent, tool_timeout=PATIENCE)["message"] == stop.__name__
    assert outcome(healthy, tool_timeout=PATIENCE) == "well"


def test_the_model_hears_what_is_in_an_exception_group():
    async def child():
        raise KeyError("sales")

    async def parent():
        async with anyio.create_task_group() as group:
            group.start_soon(child)

    assert outcome(parent)["message"] == "KeyError: 'sales'"


def test_a_tool_emits_data_and_reads_the_front_end_s_fields():
    def show(call: ToolContext) -> str:
        call.data("weather", {"units": call.fields["units"]}, id="oslo")
        call.data("progress", 1, transient=True)
        return "Shown."

    events = calling(show, None).stream("Go", fields={"units": "metric"})
    first, second = [it.payload for it in events if it.type == "data"]
    assert (first["name"], first["id"], first["value"]) == ("weather", "oslo", {"units": "metric"})
    assert second["transient"] and second["call_id"] == first["call_id"]

    alone = ToolContext.for_test(fields={"units": "imperial"})
    show(alone)
    assert [it["value"] for it in alone.recorded] == [{"units": "imperial"}, 1]
