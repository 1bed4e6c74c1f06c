"""The safe defaults of the built-in tools hold from Python too."""

import json
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest
from support import only

from runstream import Agent, Client, File, Reply, Script, Store

SECRET = "made-up-secret"
KEYS = {"alice": "alice-key-0123456789", "bob": "bob-key-012345678901"}


def obey(request):
    """Makes the call that the user writes as JSON, and then repeats its result."""
    last = request.messages[-1]["parts"]
    if "output" in last[0]:
        return last[0]["output"]
    return Reply().call(*json.loads(last[0]["text"]))


def call(tool, **arguments):
    return json.dumps([tool, arguments])


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path_factory.mktemp("home")))


def agent(**settings):
    return Agent.with_builtins(model=Script(obey), allow=["*"], **settings)


def test_a_command_gets_no_key_and_writes_nothing_that_runs_later(monkeypatch):
    Path("project").mkdir()
    for name in ["outside", "project/.env", "project/notes"]:
        Path(name).write_text(SECRET)
    monkeypatch.setenv("DATABASE_URL", SECRET)
    command = call("bash", command="env; cat ../outside .env notes; echo >runstream.toml")
    output = agent(project_root="project", secret_files=["notes"]).run(command).output
    assert SECRET not in output and "refused a change" in output
    assert not Path("project/runstream.toml").exists()

    shell = {"readable": ["outside"], "pass_env": ["DATABASE_URL"], "memory": "1GiB"}
    assert agent(project_root="project", shell=shell).run(command).output.count(SECRET) == 3


def test_a_file_of_keys_and_a_call_outside_the_sandbox_ask():
    Path(".env").write_text(SECRET)
    for prompt, rule in [
        (call("read_file", path=".env"), "read_file(.env)"),
        (call("bash", command="cat .env", outside_sandbox=True), None),
    ]:
        [request] = agent().run(prompt, pause=True).pending
        assert request.rule == rule and request.caution
        assert agent(on_input=lambda _: True).run(prompt).output == SECRET


def test_pytest_runs_in_the_sandbox_from_the_active_environment(monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:/usr/bin:/bin")
    Path("test_a.py").write_text("def test_a(tmp_path):\n    (tmp_path / 'a').touch()\n")
    assert "1 passed" in agent().run(call("bash", command="python -m pytest -q")).output


def test_served_owners_read_neither_each_others_files_nor_attachments(monkeypatch):
    for owner, key in KEYS.items():
        monkeypatch.setenv(owner.upper(), key)
    served = agent()
    attached = File("long.txt", f"{SECRET}\n".encode() * 9000)
    started = only(served.stream(call("glob", pattern="*"), files=[attached]), "run_started")
    [path] = re.findall(r'with path "(.*?)"', started["input"][0]["parts"][1]["text"])
    assert SECRET in served.run(call("read_file", path=path)).output

    keys = {owner: owner.upper() for owner in KEYS}
    with served.start_server(listen="127.0.0.1:0", store="runs.db", keys=keys) as server:
        alice, bob = (Client(server.url, api_key=key) for key in KEYS.values())
        alice.run(call("write_file", path="note.txt", content=SECRET))
        assert alice.run(call("read_file", path="note.txt")).output == SECRET
        for search in [
            call("read_file", path="note.txt"),
            call("read_file", path=path),
            call("bash", command=f"grep -ra made $COMMON_ROOT {path}"),
        ]:
            assert SECRET not in bob.run(search).output


def test_a_command_cannot_read_a_store_that_its_agent_was_not_told_of():
    with Store("chats") as store:
        Agent(Script().says("Noted.")).chat_session(store=store).run("made-up-private")
        script = Script().calls("bash", {"command": "cat chats* | wc -c"}).says("Done.")
        Agent.with_builtins(model=script, allow=["bash"]).run("Go")
    assert script.requests[1].messages[-1]["parts"][0]["output"].strip() == "0"


def test_the_search_for_stores_leaves_the_programs_own_database_locked():
    database = sqlite3.connect("app.db", isolation_level=None)
    database.executescript("CREATE TABLE orders (id); BEGIN IMMEDIATE")
    script = Script().calls("bash", {"command": "true"}).says("Done.")
    Agent.with_builtins(model=script, allow=["bash"]).run("Go")
    rival = "import sqlite3; sqlite3.connect('app.db', timeout=0).execute('BEGIN IMMEDIATE')"
    tried = subprocess.run([sys.executable, "-c", rival], capture_output=True, text=True)
    database.close()
    assert "database is locked" in tried.stderr
