"""The real server, on a scripted model."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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


def serve():
    """Starts a server that lasts as long as the module's tests, and gives its base URL."""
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
    return server.stdout.readline().split()[2] + "/v1"


def run_sample(page, number, url):
    """Runs one of the Python samples of a page of the manual, and gives what it prints."""
    sample = (ROOT / "docs" / page).read_text().split("```python\n")[number].split("```")[0]
    assert "http://127.0.0.1:7373/v1" in sample
    sample = sample.replace("YOUR_KEY", KEY).replace("http://127.0.0.1:7373/v1", url)
    return subprocess.check_output([sys.executable, "-c", sample], text=True)
