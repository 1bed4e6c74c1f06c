"""One worker of an application: it evaluates each line of its input, and answers in JSON.

Its agent does what the user's last message names. Every answer and result has the worker's label.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from runstream import Agent, Reply, RunstreamError, Script, Store, ToolContext, tool

label, store = sys.argv[1], Store(sys.argv[2])


def wait_for(file, call):
    Path(f"{file}.started").write_text(label)
    while not (Path(file).exists() or call.cancelled):
        time.sleep(0.005)
    return label


@tool(needs_approval=True)
def refund(file: str, call: ToolContext):
    return wait_for(file, call)


@tool(retry_safe=True)
def look(file: str, call: ToolContext):
    return wait_for(file, call)


def respond(request):
    last = request.messages[-1]["parts"][0]
    name, _, file = last.get("text", "").partition(" ")
    if name in ("refund", "look"):
        return Reply().call(name, {"file": file})
    return f"{label} heard {last.get('output') or last['text']}"


def make(**settings):
    return Agent(Script(respond), tools=[refund, look], **settings)


agent = make(**json.loads(sys.argv[3]))


def chat(session_id, **options):
    return agent.chat_session(session_id, store=store, **options)


def begin(session_id, prompt):
    """Starts a turn, and leaves it going."""
    for event in chat(session_id, detach=True).stream(prompt):
        return event.run_id


def at_once(request):
    """Makes the request from two threads, and says how many were not refused."""
    with ThreadPoolExecutor(2) as pool:
        return sum(not it.exception() for it in [pool.submit(request), pool.submit(request)])


def approvals(session_id):
    return {call.call_id: True for call in chat(session_id).pending}


for line in sys.stdin:
    try:
        answer = eval(line)
    except RunstreamError as error:
        answer = {"error": error.code}
    print(json.dumps(answer, default=repr), flush=True)
