"""The Responses API, through the official `openai` client and against its types."""

import json
import unittest

import openai
import pydantic
from openai.types.responses import Response, ResponseItemList, ResponseStreamEvent
from support import CUT, KEY, REFUSED, Model, call, run_sample, serve, text

EVENT = pydantic.TypeAdapter(ResponseStreamEvent)
WEATHER = {"type": "function", "name": "weather"}
PIXEL = "data:image/png;base64,iVBORw0KGgo="
PDF = "data:application/pdf;base64,JVBERi0xLjQK"
THINK = {"reasoning_content": "Hm."}
READ = call("read_file", path="note.txt")


class City(pydantic.BaseModel):
    name: str


def setUpModule():
    global url, client
    url = serve()
    client = unittest.enterModuleContext(openai.OpenAI(base_url=url, api_key=KEY))


def retrieved(response_id):
    raw = client.responses.with_raw_response.retrieve(response_id)
    return Response.model_validate_json(raw.text, strict=True)


class Types(unittest.TestCase):
    """The client builds its objects without checking them, so these tests do."""

    def valid(self, **request):
        """Streams a response. It gives the types of its events, and the response at its end."""
        create = client.responses.with_streaming_response.create
        with create(**{"model": "default", "input": "Hi", **request}, stream=True) as raw:
            lines = list(raw.iter_lines())
        names = [line[7:] for line in lines if line.startswith("event: ")]
        data = [line[6:] for line in lines if line.startswith("data: ")]
        events = [EVENT.validate_json(one, strict=True) for one in data]
        self.assertEqual([event.type for event in events], names)
        self.assertEqual([event.sequence_number for event in events], list(range(len(events))))
        last = events[-1].response
        self.assertEqual(retrieved(last.id), last)
        return names, last

    def test_every_kind_of_item(self):
        denied = call("write_file", path="a.txt", content="a")
        Model.script = [[THINK, text("Looking."), READ], [denied], [call("weather", city="Oslo")]]
        names, response = self.valid(
            tools=[WEATHER],
            tool_choice={"type": "allowed_tools", "mode": "auto", "tools": [WEATHER]},
            instructions="Be brief.",
            metadata={"order": "7"},
            reasoning={"effort": "low", "summary": "auto"},
            temperature=0.5,
            max_output_tokens=100,
            user="ada",
        )
        kinds = ["reasoning", "message", "mcp_call", "mcp_call", "function_call"]
        self.assertEqual([item.type for item in response.output], kinds)
        self.assertEqual([item.status for item in response.output[2:4]], ["completed", "failed"])
        self.assertEqual(names[:2], ["response.created", "response.in_progress"])
        self.assertEqual((names[-1], response.usage.total_tokens), ("response.completed", 36))

    def test_a_schema(self):
        Model.script = [[text('{"name": "Oslo"}')]]
        schema = {"type": "json_schema", "name": "city", "schema": City.model_json_schema()}
        _, response = self.valid(text={"format": schema}, background=True)
        self.assertEqual(response.text.format.name, "city")

    def test_failures(self):
        for script, code in [([REFUSED], "auth"), ([[text("Half"), CUT]], "truncated")]:
            Model.script = script
            names, response = self.valid()
            self.assertEqual(names[-1], "response.failed")
            self.assertEqual((response.error.code, response.error.type), ("server_error", code))

    def test_input_items(self):
        Model.script = [[text("Asking."), call("weather", city="Oslo")], [text("Cold.")]]
        image = {"type": "input_image", "image_url": PIXEL}
        pdf = {"type": "input_file", "file_data": PDF, "filename": "a.pdf"}
        said = [{"role": "system", "content": "Obey."}, {"role": "user", "content": [image, pdf]}]
        _, first = self.valid(input=said, tools=[WEATHER])
        call_id = first.output[-1].call_id
        result = {"type": "function_call_output", "call_id": call_id, "output": [image]}
        _, second = self.valid(input=[result], previous_response_id=first.id)
        raw = client.responses.input_items.with_raw_response.list(second.id, order="asc")
        items = ResponseItemList.model_validate_json(raw.text, strict=True).data
        kinds = ["message", "message", "message", "function_call", "function_call_output"]
        self.assertEqual([item.type for item in items], kinds)
        self.assertEqual(items[1].content[1].file_data, PDF)
        self.assertEqual(json.loads(items[3].arguments), {"city": "Oslo"})
        self.assertEqual(items[4].output[-1].image_url, PIXEL)


class Helpers(unittest.TestCase):
    def test_the_stream_helper_follows_and_replays(self):
        Model.script = [[THINK, text("Looking."), READ], [text("It is "), text("4711.")]]
        with client.responses.stream(model="default", input="Hi") as stream:
            events = list(stream)
            done = stream.get_final_response()
        deltas = [event for event in events if event.type == "response.output_text.delta"]
        self.assertEqual([one.snapshot for one in deltas], ["Looking.", "It is ", "It is 4711."])
        after = deltas[1].sequence_number
        with client.responses.stream(response_id=done.id, starting_after=after) as stream:
            self.assertEqual(next(iter(stream)).snapshot, "It is 4711.")
            self.assertEqual(stream.get_final_response(), done)

    def test_an_answer_is_parsed_only_once_it_fits(self):
        script = [[text("Looking."), READ], [text("Oslo")], [text('{"name": "Oslo"}')]]
        request = {"model": "default", "input": "Hi", "text_format": City}
        Model.script = list(script)
        self.assertEqual(client.responses.parse(**request).output_parsed, City(name="Oslo"))
        Model.script = list(script)
        with client.responses.stream(**request) as stream:
            self.assertEqual(stream.get_final_response().output_parsed, City(name="Oslo"))

    def test_the_samples_in_the_manual(self):
        Model.script = [[text("A long plan.")], [text("A plan.")], [text("Go "), text("north.")]]
        self.assertEqual(run_sample("responses.md", 1, url), "A plan.\n")
        self.assertEqual(run_sample("responses.md", 2, url), "Go north.")
