import json
import sys

import pexpect
import pytest
from support import PATIENCE, calling, only, program, run_program, types

from runstream import (
    Agent,
    Block,
    Decision,
    Guardrail,
    GuardrailBlocked,
    RequestError,
    Script,
    guardrail,
    tool,
)


@tool(needs_approval=True)
def refund(order: str):
    return f"Refunded {order}."


def refunding(**settings):
    return calling(refund, {"order": "A1"}, **settings)


def verdict(events):
    [end] = [it.payload for it in events if it.type in ("tool_completed", "tool_denied")]
    return end.get("output") or f"denied: {end['reason']}"


async def approves_later(request):
    return request.arguments == {"order": "A1"} and request.rule == "refund"


@pytest.mark.parametrize(
    ("on_input", "expected"),
    [
        (lambda _: True, "Refunded A1."),
        (approves_later, "Refunded A1."),
        (lambda _: Decision.approve(arguments={"order": "B2"}), "Refunded B2."),
        (lambda _: Decision.deny("Too late."), "Too late."),
        (lambda _: False, "denied"),
        (lambda _: None, "gave no decision"),
        (lambda _: "no", "raised TypeError"),
        (lambda _: 1 / 0, "raised ZeroDivisionError"),
    ],
)
def test_a_callback_decides_and_only_a_clear_yes_approves(on_input, expected):
    assert expected in verdict(refunding(on_input=on_input).stream("Go"))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"allow": ["refund(A*)"]}, "Refunded"),
        ({"allow": ["refund"], "deny": ["refund(A1)"]}, "denied"),
        ({"permission": lambda request: request.context == "admin"}, "Refunded"),
        ({"permission": lambda request: Block(request.by_rules)}, "ask"),
        ({"permission": lambda _: None, "allow": ["refund"]}, "Refunded"),
        ({"permission": lambda _: "yes", "allow": ["refund"]}, "raised TypeError"),
    ],
)
def test_rules_and_the_permission_callback(settings, expected):
    assert expected in verdict(refunding(**settings).stream("Go", context="admin"))


def test_a_question_is_answered_with_text():
    script = Script().calls("ask_user", {"question": "Which?"}).says("Done.")
    agent = Agent.with_builtins(model=script, on_input=lambda _: "The first.")
    assert verdict(agent.stream("Go")) == "The first."


def test_the_reader_may_decide_on_seeing_the_request():
    events = []
    for event in (stream := refunding().stream("Go")):
        events.append(event)
        if event.type == "input_requested":
            with pytest.raises(RequestError, match="`approve` or `deny`"):
                stream.decide(event.payload["call_id"], Decision.answer("yes"))
            stream.decide(event.payload["call_id"], True)
    assert verdict(events) == "Refunded A1."


def test_a_run_pauses_if_asked_to_and_goes_on_from_json():
    agent = refunding()
    paused = agent.run("Go", pause=True)
    [request] = paused.pending
    assert (paused.status, request.tool) == ("paused", "refund")
    assert agent.run(resume=paused).status == "paused"
    saved = json.loads(json.dumps(paused.checkpoint))
    events = list(agent.stream(resume=saved, decisions={request.call_id: True}))
    assert (types(events)[0], verdict(events)) == ("run_resumed", "Refunded A1.")


ASKING = """
    import asyncio
    from runstream import Agent, Script, tool

    @tool(needs_approval=True)
    def refund(order: str):
        return "Refunded."

    script = Script(lambda request: "Told: " + request.messages[-1]["parts"][0]["output"])
    agent = Agent(script.calls("refund", {"order": "A1"}), tools=[refund])
"""


@pytest.mark.parametrize("runner", ["agent", 'agent.chat_session(store="chats.db")'])
def test_with_no_terminal_a_call_is_denied_and_the_rule_named(runner):
    ended = run_program(f'{ASKING}\n    print({runner}.run("Go").output)')
    assert "The allow rule `refund` would permit it." in ended.stdout
    assert "`refund`" in ended.stderr


@pytest.mark.parametrize(
    ("how", "typed", "expected"),
    [
        ('print(agent.run("Go").output)', "y\n", "Told: Refunded."),
        ('print(asyncio.run(agent.arun("Go")).output)', "n too late\n", "too late"),
        ('agent.chat_session(store="chats.db").run_live("Go")', "y\n", "Told: Refunded."),
        ('agent.run_live("Go")', "\x03", "(?s)Cancelled.*KeyboardInterrupt"),
    ],
)
def test_a_terminal_is_asked(how, typed, expected):
    arguments = program(f"{ASKING}\n    {how}")[1:]
    with pexpect.spawn(sys.executable, arguments, encoding="utf-8", timeout=PATIENCE) as terminal:
        terminal.expect_exact("Allow? [y/a/n] ")
        assert "A1" in terminal.before
        terminal.send(typed)
        terminal.expect(expected)
        terminal.expect(pexpect.EOF)


def test_guardrails_redact_at_their_stage():
    def read():
        return "card 4111"

    @guardrail(tools=["read"])
    async def cards(text):
        return text.replace("4111", "****")

    script = Script().calls("read").says("Call 555-0100 or 4111.")
    phones = Guardrail.patterns(r"\d{3}-\d{4}", replacement="[phone]", on="answer")
    agent = Agent(script, tools=[read], guardrails=[cards, phones, Guardrail.secrets(on="input")])
    events = list(agent.stream("My key is sk-ant-api03-" + "a1B2" * 10))
    assert only(events, "tool_completed")["output"] == "card ****"
    assert only(events, "run_completed")["output"] == "Call [phone] or 4111."
    assert "a1B2" not in json.dumps(only(events, "run_started"))


@pytest.mark.parametrize(
    "check", [lambda _: Block("No."), lambda _: False, lambda text: {}[text], lambda _: 3]
)
def test_a_guardrail_that_blocks_or_breaks_stops_the_text(check):
    script = Script()
    with pytest.raises(GuardrailBlocked) as raised:
        Agent(script, guardrails=[check]).run("private words")
    assert not script.requests and "private" not in str(raised.value)
