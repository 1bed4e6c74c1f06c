from pathlib import Path

import pytest
from support import only

from runstream import Agent, Client, ConfigError, File, Guardrail, McpServer, Script, tool


def add(a: int, b: int):
    return a + b


def takes_anything(**values):
    pass


def takes_a_script(script: Script):
    pass


def agent(**settings):
    return Agent(Script(), **settings)


@pytest.mark.parametrize(
    ("describe", "kind", "message"),
    [
        (Agent, ConfigError, "set RUNSTREAM_MODEL, or set a vendor's key, such as OPENAI_API_KEY"),
        (Agent.with_builtins, ConfigError, "set RUNSTREAM_MODEL"),
        (lambda: Agent("antropic:x"), ConfigError, "Did you mean `anthropic`"),
        (lambda: Agent("anthropic:x"), ConfigError, "ANTHROPIC_API_KEY"),
        (lambda: Agent(3), TypeError, "not int"),
        (lambda: agent(base_url="http://127.0.0.1:1"), TypeError, "go with a model's name"),
        (lambda: agent(instruction="Hi"), TypeError, "Did you mean `instructions`"),
        (lambda: agent(max_steps="9"), ConfigError, "`max_steps`: found string"),
        (lambda: agent(max_steps=0), ConfigError, "at least 1"),
        (lambda: agent(budget=5), TypeError, "takes a Budget"),
        (lambda: agent().stream("Hi", budget=5), TypeError, "takes a Budget"),
        (lambda: agent(output={"type": "object"}), TypeError, "`output_schema`"),
        (lambda: agent().stream(5), TypeError, "A prompt is text"),
        (lambda: File("a.txt", "text"), TypeError, "is bytes"),
        (lambda: agent(tools=add), TypeError, "`tools` takes a list"),
        (lambda: agent(tools=["bash"]), TypeError, "'bash' is not a function"),
        (lambda: agent(tools=[add, add]), ConfigError, "Two tools are named `add`"),
        (lambda: agent(tools=[add], allow="add"), TypeError, "`allow` takes a list"),
        (lambda: agent(tools=[add], deny=["ad"]), ConfigError, "The rule `ad` names no tool"),
        (lambda: agent(guardrails=[Guardrail.secrets(tools=["x"])]), ConfigError, "names `x`"),
        (lambda: agent(guardrails=[Guardrail.patterns("(")]), ConfigError, "unclosed group"),
        (lambda: agent(mcp=[McpServer.stdio("a", "./absent")]), ConfigError, "absent"),
        (lambda: tool(takes_anything), TypeError, "must name each parameter"),
        (lambda: tool(takes_a_script), TypeError, "cannot write the arguments of `takes_a_script`"),
        (lambda: Agent.with_builtins("absent", model=Script()), ConfigError, "absent"),
        (lambda: Agent.with_builtins(builtins=["bsh"]), ConfigError, "Did you mean `bash`"),
        (lambda: Agent.from_config(), ConfigError, "runstream.toml"),
        (lambda: agent().stream(), TypeError, "Give a prompt"),
        (lambda: agent().stream("Hi", files="a.csv"), TypeError, "`files` takes a list"),
        (lambda: agent().stream("Hi", file=[]), TypeError, "Did you mean `files`"),
        (lambda: agent().stream(["Hi"]), TypeError, "A message is a dict"),
        (lambda: agent().stream("Hi", max_steps=-1), ConfigError, "max_steps"),
        (lambda: agent().chat_session().stream_packets("Hi", "ws"), ValueError, '"websocket"'),
        (lambda: agent().chat_session(store="mysql://a"), ConfigError, "postgres://"),
        (lambda: agent().chat_session(detach=True), TypeError, "needs a `store`"),
        (lambda: agent().stream("Hi", edit="run_1"), TypeError, "Only a `chat_session`"),
        (lambda: agent().chat_session().stream(edit="run_1"), TypeError, "needs the new prompt"),
        (lambda: agent().chat_session().stream("Hi", regenerate="run_1"), TypeError, "no prompt"),
        (lambda: agent(max_sessions=-1), ConfigError, "max_sessions must be"),
        (lambda: agent().start_server(listen="7373"), ConfigError, "a host and a port"),
        (lambda: Client("localhost:7373"), ConfigError, "http"),
    ],
)
def test_a_mistake_is_reported_at_once_with_its_cause(describe, kind, message):
    with pytest.raises(kind) as raised:
        describe()
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("describe", "path"),
    [
        (lambda: agent(max_steps=0), "max_steps"),
        (lambda: agent(budget={"tokens": "many"}), "budget.tokens"),
        (lambda: agent(tools=[add], deny=["add", "ad"]), "deny[1]"),
        (lambda: Agent.with_builtins(shell={"network": 1}), "shell.network"),
        (lambda: Agent.from_config("agents.toml", model=Script()), "agents.a.tool_choice"),
        (lambda: Agent.from_config("agents.toml", model=Script(), tool_choice="y"), "tool_choice"),
    ],
)
def test_a_mistake_has_the_path_of_its_setting(describe, path):
    Path("agents.toml").write_text("[agents.a]\ntool_choice = 'x'\n")
    with pytest.raises(ConfigError) as raised:
        describe()
    assert raised.value.path == path
    assert str(raised.value).startswith("agents.toml:2:15") == path.startswith("agents.")


def test_the_model_comes_from_the_environment(upstream, monkeypatch):
    monkeypatch.setenv("RUNSTREAM_MODEL", "openai-chat:chosen")
    assert Agent(base_url=upstream.url).run("Hi").output == "Hello."
    assert upstream.requests[0][1]["model"] == "chosen"


def test_the_built_in_tools_work_in_the_project_s_root():
    Path("project").mkdir()
    Path("project/plan.txt").write_text("Ship it.")
    script = Script().calls("read_file", {"path": "plan.txt"}).says("Done.")
    events = Agent.with_builtins("project", model=script).stream("Read.")
    assert "Ship it." in only(events, "tool_completed")["output"]
    assert agent().tools == []


def test_an_agent_of_a_file_takes_python_s_tools_and_settings(upstream):
    Path("runstream.toml").write_text(f"""
        [providers.lab]
        api = "openai-chat"
        base_url = "{upstream.url}"
        [agents.analyst]
        model = "lab:m"
        instructions = "Be brief."
        tools = ["grep"]
        allow = ["add"]
        temperature = 0.1
        max_output_tokens = 9
    """)
    with pytest.raises(ConfigError, match=r"is not trusted.*`runstream trust`"):
        Agent.from_config(tools=[add])
    analyst = Agent.from_config("runstream.toml", tools=[add], temperature=0.9)
    assert (analyst.name, analyst.run("Hi").output) == ("analyst", "Hello.")
    [(_, body)] = upstream.requests
    assert [it["function"]["name"] for it in body["tools"]] == ["grep", "add"]
    assert (body["temperature"], body["messages"][0]["content"]) == (0.9, "Be brief.")
    assert 9 in body.values()
    with pytest.raises(ConfigError, match=r"runstream.toml:9:\d+: The rule `add` names no tool"):
        Agent.from_config("runstream.toml")


def test_skills_and_agents_md_are_given_only_when_asked_for():
    Path("skills/refund").mkdir(parents=True)
    Path("skills/refund/SKILL.md").write_text("---\ndescription: Refunds.\n---\nAsk for the order.")
    Path("AGENTS.md").write_text("Use tabs.")
    script = Script().calls("skill", {"name": "refund"}).says("Done.")
    events = Agent(script, skills=["skills"]).stream("Refund me.")
    assert "Ask for the order." in only(events, "tool_completed")["output"]

    def instructions(**settings):
        model = Script(lambda request: f"Told: {request.instructions}")
        return Agent.with_builtins(model=model, **settings).run("Go.").output

    assert instructions().strip() == "Told:"
    assert "Use tabs." in instructions(agents_md=True)
    with pytest.raises(ConfigError, match="Cannot read skills"):
        Agent(Script(), skills=["absent"])
