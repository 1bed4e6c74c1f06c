"""Hooks, agents that vary by run, dependencies, and each user's secrets."""

import asyncio
import json
import logging
import re

import pytest
from support import ROOT, calling, only, run_program

from runstream import (
    Agent,
    ConfigError,
    McpServer,
    MissingSecret,
    Model,
    RunError,
    Script,
    ToolContext,
    tool,
)

SECRET = "marked-0123456789"


def act(what: str) -> str:
    return f"did {what}"


def other() -> str:
    return "other"


def whoami(call: ToolContext) -> str:
    return f"{call.user} {call.deps}"


def results(result):
    parts = [part for message in result.new_messages for part in message["parts"]]
    return [part["output"] for part in parts if part["type"] == "tool_result"]


def test_the_manual_s_hooks_run():
    samples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/hooks.md").read_text(), re.DOTALL)
    ended = run_program("\n".join(samples))
    assert len(samples) >= 4 and ended.returncode == 0, ended.stderr


def test_a_run_has_its_own_instructions_model_and_tools():
    large = Script(name="large").calls("other").says("Done.")
    agent = Agent(
        Script(),
        models=[large],
        tools=[act, other],
        instructions_template="For {{ user }} of {{ context.org }}.",
    )
    given = {"user": "ada", "context": {"org": "Acme"}, "instructions": "Be brief."}
    result = agent.run("Go", model="large", tools=["act"], **given)
    assert large.requests[0].instructions == "For ada of Acme.\n\nBe brief."
    assert results(result) == ["There is no tool named `other`. The tools are: act."]
    with pytest.raises(RunError, match="has no `user`") as raised:
        agent.run("Go")
    assert raised.value.code == "missing_value"
    with pytest.raises(RunError, match="`huge` is not one of the agent's `models`"):
        agent.run("Go", model="huge", **given)
    with pytest.raises(TypeError, match="names of some"):
        agent.run("Go", tools=[act])
    with pytest.raises(ConfigError) as refused:
        Agent(Script(), instructions_template="{{ usr }}")
    assert refused.value.path == "instructions_template"


def test_each_hook_changes_what_it_is_given():
    ended = []

    async def before_model(step):
        await asyncio.sleep(0)
        step.instructions += f" Step {step.step} after {len(step.messages)}."
        step.temperature, step.reasoning_effort = 0.5, "low"
        if step.step == 1:
            step.tool_choice = "act"
        else:
            step.tools.remove("act")

    def before_tool(call):
        assert (call.tool, call.permission, call.run.user) == ("act", "ask", "ada")
        call.arguments["what"] += "!"
        call.allow()

    def after_tool(result):
        result.output = f"{result.output.upper()} {result.arguments}"

    agent = calling(
        act,
        {"what": "a"},
        ask=["act"],
        instructions="Base.",
        before_model=before_model,
        before_tool=[before_tool],
        after_tool=after_tool,
        after_run=lambda end: ended.append((end.status, end.output, end.usage.total_tokens > 0)),
    )
    events = list(agent.stream("Go", user="ada"))
    first, second = [event.payload for event in events if event.type == "step_started"]
    assert first["instructions"] == "Base. Step 1 after 1."
    assert first["settings"]["tool_choice"] == {"tool": "act"}
    assert second["settings"] == {"temperature": 0.5, "reasoning_effort": "low"}
    assert second["tool_definitions"] == "[]"
    assert only(events, "tool_completed")["output"] == "DID A! {'what': 'a!'}"
    assert ended == [("completed", "Done.", True)]


@pytest.mark.parametrize(
    "hook",
    [
        lambda call: 1 / 0,
        lambda call: False,
        lambda call: setattr(call, "argument", {}),
        lambda call: setattr(call, "tool", "other"),
    ],
    ids=["raises", "returns", "misspells", "read-only"],
)
def test_a_hook_that_goes_wrong_fails_closed(hook):
    for point in ("before_tool", "after_tool"):
        [told] = results(calling(act, {"what": "a"}, **{point: hook}).run("Go"))
        assert told.startswith("Denied: ") and "hook failed" in told
    for point in ("before_model", "after_run"):
        with pytest.raises(RunError) as raised:
            calling(act, {"what": "a"}, **{point: hook}).run("Go")
        assert raised.value.code == "hook_failed"


def test_a_hook_denies_a_call_or_its_result_and_can_have_it_approved():
    before = calling(act, {"what": "a"}, before_tool=lambda call: call.deny("Not now."))
    assert results(before.run("Go")) == ["Denied: Not now."]
    after = calling(act, {"what": "a"}, after_tool=lambda result: result.deny("Private."))
    assert results(after.run("Go"))[0].endswith("withheld: Private.")
    asking = calling(act, {"what": "a"}, before_tool=lambda call: call.ask())
    assert asking.run("Go", pause=True).status == "paused"


def test_deps_are_the_run_s_or_else_the_nearest_agent_s():
    def team(**own):
        helper = calling(whoami, name="helper", **own)
        script = Script().calls("helper", {"task": "Go"}).says("Done.")
        return Agent(script, delegates=[helper], deps="parent")

    for agent, options, found in [
        (team(), {}, "ada parent"),
        (team(deps="own"), {}, "ada own"),
        (team(deps="own"), {"deps": "run"}, "ada run"),
    ]:
        events = agent.stream("Go", user="ada", **options)
        assert found in json.dumps([event.payload for event in events])


def test_a_stored_turn_has_the_agent_s_deps_and_takes_no_others():
    session = calling(whoami, deps="pool").chat_session("chat", store="runs.db")
    with pytest.raises(TypeError, match="`deps`"):
        session.run("Go", deps="other")
    assert only(list(session.stream("Go")), "tool_completed")["output"] == "None pool"


def test_a_secret_is_in_no_event_and_no_line_of_the_log(caplog):
    def echo(call: ToolContext):
        yield from call.secret("TOKEN")
        call.log(call.secret("TOKEN"))
        raise ValueError(call.secret("TOKEN"))

    def after_run(end):
        raise ValueError(end.run.secret("TOKEN"))

    caplog.set_level(logging.DEBUG)
    events = []
    with pytest.raises(RunError):
        events.extend(calling(echo, after_run=after_run).stream("Go", secrets={"TOKEN": SECRET}))
    live = "".join(it.payload["text"] for it in events if it.type == "tool_output_delta")
    assert live == "[redacted]" and caplog.text.count("ValueError: [redacted]") == 2
    assert SECRET not in json.dumps([event.payload for event in events]) + caplog.text
    failed = only(list(calling(echo).stream("Go")), "tool_failed")
    assert failed["error"]["code"] == "missing_secret"


def test_secrets_are_given_again_to_a_checkpoint_and_kept_by_a_session():
    @tool(needs_approval=True)
    def check(call: ToolContext) -> str:
        return str(call.secret("TOKEN") == SECRET)

    agent, secrets = calling(check), {"TOKEN": SECRET}
    paused = agent.run("Go", secrets=secrets, pause=True)
    assert SECRET not in json.dumps(paused.checkpoint)
    approval = {paused.pending[0].call_id: True}
    assert results(agent.run(resume=paused, decisions=approval, secrets=secrets)) == ["True"]

    session = calling(check).chat_session()
    paused = session.run("Go", secrets=secrets, pause=True)
    assert results(session.run(decisions={paused.pending[0].call_id: True})) == ["True"]


def test_a_model_signs_in_as_the_user(upstream):
    keys = {"api_key_secret": "KEY", "headers_secret": {"x-org": "ORG"}}
    agent = Agent(Model("openai-chat:mock", base_url=upstream.url, **keys))
    agent.run("Go", secrets={"KEY": SECRET, "ORG": "acme"})
    with pytest.raises(RunError) as raised:
        agent.run("Go")
    [(headers, _)] = upstream.requests
    assert (headers["authorization"], headers["x-org"]) == (f"Bearer {SECRET}", "acme")
    assert raised.value.code == "missing_secret"


def test_an_mcp_server_s_secret_is_named_and_never_given(upstream):
    server = McpServer.http("crm", upstream.url, headers_secret={"Authorization": SECRET})
    with pytest.raises(ConfigError, match="never the secret itself") as refused:
        Agent(Script(), mcp=[server])
    assert SECRET not in str(refused.value)


def test_a_tool_can_be_called_with_no_run():
    call = ToolContext.for_test(user="ada", deps="pool", secrets={"TOKEN": SECRET})
    assert (whoami(call), call.secret("TOKEN"), call.cancelled) == ("ada pool", SECRET, False)
    call.output("half", {"done": 1})
    call.log("Slow")
    assert [event["type"] for event in call.recorded] == ["tool_output_delta", "log"]
    with pytest.raises(MissingSecret, match="no secret `OTHER`"):
        call.secret("OTHER")
