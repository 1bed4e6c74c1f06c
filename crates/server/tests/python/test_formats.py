"""The official `openai` client and AG-UI's conformance validator, against the real server."""

import json
import subprocess
import sys
import unittest
import urllib.request
from pathlib import Path

import openai
from support import CUT, HI, KEY, REFUSED, Model, call, run_sample, serve, text


def setUpModule():
    global url, client
    url = serve()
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
        self.assertEqual(run_sample("formats.md", 1, url), "A plan.")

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
