import subprocess
import sys
from pathlib import Path
from typing import get_args, get_type_hints

from pydantic import TypeAdapter
from support import PACKAGE

from runstream import Agent, AnyEvent, Event, Reply, Script, events, tool


def test_the_types_are_those_of_the_rust_schema(monkeypatch):
    monkeypatch.syspath_prepend(PACKAGE)
    import generate_events

    current = generate_events.OUTPUT.read_text()
    assert current == generate_events.generate(), "Run sdk/python/generate_events.py."


def test_each_event_is_of_one_class_and_its_payload_fits():
    @tool(needs_approval=True)
    def work():
        yield "Half."

    helper = Agent(Script().says("Found."), name="helper")
    script = Script().fails("server", "Overloaded.")
    calls = Reply().reasoning("Hm.").call("work").call("helper", {"task": "Look."}).call("absent")
    script.reply(calls).says("Done.")
    agent = Agent(script, tools=[work], delegates=[helper], on_input=lambda _: True, retry_delay=0)
    seen = list(agent.stream("Go"))
    assert len({event.type for event in seen}) > 15
    for event in seen:
        [kind] = [it for it in get_args(AnyEvent) if isinstance(event, it)]
        payload = TypeAdapter(get_type_hints(kind)["payload"])
        assert payload.validate_python(event.payload, strict=True) == event.payload
        assert type(event) is Event
    assert not isinstance("text_delta", events.TextDeltaEvent)


def test_mypy_narrows_an_event_by_its_type():
    Path("typed.py").write_text("""
from typing_extensions import assert_type
from runstream import Agent, Event

def show(event: Event) -> None: ...

for event in Agent().stream("Hi"):
    show(event)
    if event.type == "text_delta":
        assert_type(event.payload["text"], str)
        event.payload["txet"]  # type: ignore[typeddict-item]
    match event.type:
        case "run_summary":
            assert_type(event.payload["usage"]["cost_usd"], float | None)

for entry in Agent().chat_session().follow():
    if entry.type == "tool_called":
        assert_type(entry.payload["retry_safe"], bool)
""")
    command = ["-m", "mypy", "--strict", "--cache-dir", PACKAGE / ".mypy_cache", "typed.py"]
    checked = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert checked.returncode == 0, checked.stdout
