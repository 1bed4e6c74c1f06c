import json
import os
import subprocess
import sys
import textwrap
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from runstream import Agent, Script

PACKAGE = Path(__file__).resolve().parents[1]
ROOT = PACKAGE.parents[1]
PATIENCE = 30


def types(events):
    return [event.type for event in events if not event.type.endswith("_delta")]


def only(events, kind):
    [found] = [event.payload for event in events if event.type == kind]
    return found


def calling(function, arguments=None, **settings):
    """An agent whose model calls one function, and then says "Done."."""
    script = Script().calls(function.__name__, arguments).says("Done.")
    return Agent(script, tools=[function], **settings)


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.005)


def program(code):
    Path("program.py").write_text(textwrap.dedent(code))
    return [sys.executable, "program.py"]


def run_program(code, **options):
    return subprocess.run(
        program(code), capture_output=True, text=True, timeout=2 * PATIENCE, **options
    )


def missing(what):
    if os.environ.get("CI") == "true":
        pytest.fail(f"CI may not skip this, and {what} is missing")
    pytest.skip(f"*** SKIPPED: {what} is missing ***")


def chunk(delta, finish=None):
    return f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n"


class Upstream(ThreadingHTTPServer):
    """Speaks Chat Completions. `respond` takes a request's body and yields the deltas."""

    daemon_threads = True

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Completions)
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.respond = lambda _: [{"content": "Hello."}]
        self.requests, self.sent, self.hung_up = [], 0, threading.Event()
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def agent(self, **settings):
        return Agent("openai-chat:mock", base_url=self.url, **settings)


class _Completions(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append((self.headers, body))
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        try:
            for delta in self.server.respond(body):
                self.send(chunk(delta))
            self.send(chunk({}, "stop") + "data: [DONE]\n\n")
            self.send("")
        except OSError:
            self.close_connection = True
            self.server.hung_up.set()

    def send(self, text):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(text.encode()), text.encode()))
        self.server.sent += len(text)

    def log_message(self, *_):
        pass
