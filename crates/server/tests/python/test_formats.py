"""The official `openai` client and AG-UI's conformance validator, against the real server."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import openai

ROOT = Path(__file__).resolve().parents[4]
BINARY = ROOT / os.environ.get("RUNSTREAM_BIN", "target/debug/runstream")
KEY = "key-for-tests-0123456789"
CONFIG = """
[providers.mock]
api = "openai-chat"
base_url = "http://127.0.0.1:{port}/v1"
[agents.default]
model = "mock:m"
tools = ["read_file", "write_file"]
delegates = ["helper"]
retry_delay = "1ms"
[agents.helper]
model = "mock:m"
tools = ["write_file"]
"""
HI = [{"role": "user", "content": "Hi"}]
CUT, REFUSED = "cut", "refused"


def text(content):
    return {"content": content}


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"tool_calls": [{"index": 0, "id": name, "function": function}]}


class Model(BaseHTTPRequestHandler):
    """Plays the next of `script`: REFUSED, or a list of deltas that may end in CUT."""

    script, requests = [], []

    def do_POST(self):
        Model.requests.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
        deltas = Model.script.pop(0)
        self.send_response(401 if deltas == REFUSED else 200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if deltas == REFUSED:
            return
        for delta in deltas:
            if delta == CUT:
                return
            self.send({"choices": [{"delta": delta}]})
        usage = {"prompt_tokens": 10, "completion_tokens": 2}
        self.send({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage})

    def send(self, chunk):
        self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())

    def log_message(self, *_):
        pass


def setUpModule():
    global url, client
    if not BINARY.exists():
        assert not os.environ.get("CI"), f"{BINARY} is not there, and CI may not skip."
        print(f"*** SKIPPED: {BINARY} is not there ***", file=sys.stderr)
        raise unittest.SkipTest("Run `cargo build`, or set RUNSTREAM_BIN.")
    model = unittest.enterModuleContext(ThreadingHTTPServer(("127.0.0.1", 0), Model))
    threading.Thread(target=model.serve_forever, daemon=True).start()
    unittest.addModuleCleanup(model.shutdown)
    folder = Path(unittest.enterModuleContext(tempfile.TemporaryDirectory()))
    (folder / "runstream.toml").write_text(CONFIG.format(port=model.server_port))
    (folder / "note.txt").write_text("The code is 4711.")
    env = {**os.environ, "RUNSTREAM_API_KEY": KEY}
    env.pop("RUNSTREAM_STORE", None)
    command = [BINARY, "serve", "--config", "runstream.toml", "--listen", "127.0.0.1:0"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
    server = unittest.enterModuleContext(subprocess.Popen(command, cwd=folder, env=env, **pipes))
    unittest.addModuleCleanup(server.kill)
    url = server.stdout.readline().split()[2] + "/v1"
    client = unittest.enterModuleContext(openai.OpenAI(base_url=url, api_key=KEY))


class OpenAI(unittest.TestCase):
    def streamed(self, messages=HI, **more):
        with client.chat.completions.stream(model="default", messages=messages, **more) as stream:
            return stream.get_final_completion()

    def test_agents_are_models(self):
        self.assertEqual([model.id for model in client.models.list()], ["default", "helper"])

    def test_text_after_a_tool_of_the_agent(self):
        Model.script = [[call("read_file", path="note.txt")], [text("It is "), text("4711.")]]
        done = self.streamed(stream_options={"include_usage": True})
        choice = done.choices[0]
        self.assertEqual((choice.message.content, choice.finish_reason), ("It is 4711.", "stop"))
        self.assertFalse(choice.message.tool_calls)
        self.assertEqual(done.usage.total_tokens, 24)

    def test_the_sample_in_the_manual(self):
        Model.script = [[text("A "), text("plan.")]]
        sample = (ROOT / "docs/formats.md").read_text().split("```python\n")[1].split("```")[0]
        sample = sample.replace("YOUR_KEY", KEY).replace("http://127.0.0.1:7373/v1", url)
        self.assertIn(url, sample)
        printed = subprocess.check_output([sys.executable, "-c", sample], text=True)
        self.assertEqual(printed, "A plan.")

    def test_a_tool_of_the_caller(self):
        Model.script = [[call("weather", city="Oslo")], [text("Cold.")]]
        tools = [{"type": "function", "function": {"name": "weather"}}]
        choice = self.streamed(tools=tools).choices[0]
        [asked] = choice.message.tool_calls
        self.assertEqual(choice.finish_reason, "tool_calls")
        self.assertEqual(json.loads(asked.function.arguments), {"city": "Oslo"})
        result = {"role": "tool", "tool_call_id": asked.id, "content": "Snow"}
        messages = [*HI, choice.message, result]
        done = client.chat.completions.create(model="default", messages=messages, tools=tools)
        self.assertEqual(done.choices[0].message.content, "Cold.")
        self.assertEqual(Model.requests[-1]["messages"][-1]["content"], "Snow")

    def test_a_failure(self):
        Model.script = [REFUSED, REFUSED]
        with self.assertRaises(openai.InternalServerError) as raised:
            client.chat.completions.create(model="default", messages=HI)
        self.assertEqual((raised.exception.code, len(Model.script)), ("auth", 1))
        with self.assertRaises(openai.APIError) as raised:
            self.streamed()
        self.assertEqual(raised.exception.code, "auth")

    def test_a_retried_step(self):
        Model.script = [[CUT], [text("Right.")], [text("Wrong"), CUT], [text("Right.")]]
        self.assertEqual(self.streamed().choices[0].message.content, "Right.")
        done = client.chat.completions.create(model="default", messages=HI)
        self.assertEqual(done.choices[0].message.content, "Right.")


class AgUi(unittest.TestCase):
    def valid_events(self, messages=({"id": "u", **HI[0]},), **more):
        body = {"threadId": self._testMethodName, "runId": "r", "messages": messages, **more}
        headers = {"authorization": f"Bearer {KEY}", "content-type": "application/json"}
        route = f"{url}/agents/default/ag-ui"
        request = urllib.request.Request(route, json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            stream = response.read().decode()
        command = [Path(sys.executable).with_name("ag-ui-validate"), "-", "--max-warnings", "0"]
        report = subprocess.run(command, check=False, input=stream, text=True, capture_output=True)
        self.assertEqual(report.returncode, 0, report.stdout + report.stderr)
        return [json.loads(line[5:]) for line in stream.splitlines() if line.startswith("data:")]

    def test_reasoning_tools_and_a_retried_step(self):
        step = [{"reasoning_content": "Hm."}, text("Looking."), call("read_file", path="note.txt")]
        Model.script = [[*step, CUT], step, [text("4711.")]]
        self.assertEqual(self.valid_events()[-1]["result"], "4711.")

    def test_an_interrupt_of_a_sub_agent(self):
        write = call("write_file", path="a.txt", content="a")
        Model.script = [[call("helper", task="Write")], [write], [text("In.")], [text("Out.")]]
        [interrupt] = self.valid_events()[-1]["outcome"]["interrupts"]
        entry = {
            "interruptId": interrupt["id"],
            "status": "resolved",
            "payload": {"approved": True},
        }
        self.assertEqual(self.valid_events(messages=[], resume=[entry])[-1]["result"], "Out.")

    def test_a_failure(self):
        Model.script = [REFUSED]
        self.assertEqual(self.valid_events()[-1]["type"], "RUN_ERROR")
