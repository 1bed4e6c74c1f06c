"""The OpenAI Agents SDK with its defaults, on an agent of the real server."""

import unittest

import agents
import openai
import pydantic
from agents import Agent, ModelSettings, Runner
from support import CUT, KEY, Model, call, run_sample, serve, text

THINK = {"reasoning_content": "Hm."}
READ = call("read_file", path="note.txt")


class Forecast(pydantic.BaseModel):
    city: str
    cold: bool


@agents.function_tool
def weather(city: str) -> str:
    """The weather in a city."""
    return f"Snow in {city}"


def setUpModule():
    global url
    url = serve()
    agents.set_tracing_disabled(True)


def seen(*roles):
    """What the model's latest request says in these roles."""
    return [one["content"] for one in Model.requests[-1]["messages"] if one["role"] in roles]


class AgentsSdk(unittest.IsolatedAsyncioTestCase):
    async def asyncSetUp(self):
        self.client = await self.enterAsyncContext(openai.AsyncOpenAI(base_url=url, api_key=KEY))

    def agent(self, name="Guide", on="default", **more):
        return Agent(name=name, model=agents.OpenAIResponsesModel(on, self.client), **more)

    async def test_its_tools_and_the_servers_in_each_way_to_go_on(self):
        for settings, more in [
            (ModelSettings(), {}),
            (ModelSettings(), {"auto_previous_response_id": True}),
            (ModelSettings(store=False, response_include=["reasoning.encrypted_content"]), {}),
        ]:
            with self.subTest(store=settings.store, **more):
                Model.script = [[THINK, READ], [call("weather", city="Oslo")], [text("Cold.")]]
                agent = self.agent(tools=[weather], model_settings=settings)
                result = await Runner.run(agent, "Hi", **more)
                self.assertEqual(result.final_output, "Cold.")
                [note, forecast] = seen("tool")
                self.assertIn("4711", note)
                self.assertEqual((seen("user"), forecast), (["Hi"], "Snow in Oslo"))
                self.assertEqual(result.context_wrapper.usage.total_tokens, 36)

    async def test_streaming(self):
        Model.script = [[THINK, READ], [call("weather", city="Oslo")], [text("Co"), text("ld.")]]
        result = Runner.run_streamed(self.agent(tools=[weather]), "Hi")
        events = [event async for event in result.stream_events()]
        raw = [event.data for event in events if event.type == "raw_response_event"]
        deltas = [one.delta for one in raw if one.type == "response.output_text.delta"]
        self.assertEqual((deltas, result.final_output), (["Co", "ld."], "Cold."))
        self.assertEqual(seen("tool")[-1], "Snow in Oslo")

    async def test_a_cut_stream_is_no_answer(self):
        Model.script = [[text("Half"), CUT]]
        result = Runner.run_streamed(self.agent(), "Hi")
        with self.assertRaisesRegex(agents.AgentsException, "response.failed"):
            async for _ in result.stream_events():
                pass

    async def test_a_handoff_changes_instructions_tools_and_agent(self):
        for more in [{}, {"auto_previous_response_id": True}]:
            with self.subTest(**more):
                Model.script = [[call("transfer_to_sky")], [text("Cold.")]]
                sky = self.agent("sky", "helper", instructions="Know the sky.", tools=[weather])
                triage = self.agent(instructions="Pass it on.", handoffs=[sky])
                result = await Runner.run(triage, "Hi", **more)
                self.assertEqual((result.last_agent.name, result.final_output), ("sky", "Cold."))
                [instructions] = seen("system")
                self.assertIn("Know the sky.", instructions)
                self.assertNotIn("Pass it on.", instructions)
                offered = {tool["function"]["name"] for tool in Model.requests[-1]["tools"]}
                self.assertEqual(offered, {"write_file", "weather"})

    async def test_structured_output(self):
        Model.script = [[call("weather", city="Oslo")], [text('{"city": "Oslo", "cold": true}')]]
        result = await Runner.run(self.agent(tools=[weather], output_type=Forecast), "Hi")
        self.assertEqual(result.final_output, Forecast(city="Oslo", cold=True))

    async def test_several_turns(self):
        Model.script = [[READ], [text("One.")], [text("Two.")], [text("Three.")]]
        session = agents.SQLiteSession("turns")
        self.addCleanup(session.close)
        for said in ["1", "2", "3"]:
            result = await Runner.run(self.agent(), said, session=session)
        self.assertEqual(result.final_output, "Three.")
        said = [content for content in seen("user", "assistant") if content]
        self.assertEqual((said, len(seen("tool"))), (["1", "One.", "2", "Two.", "3"], 1))

    def test_the_sample_in_the_manual(self):
        Model.script = [[call("weather", city="Oslo")], [text("A coat.")]]
        self.assertEqual(run_sample("responses.md", 3, url), "A coat.\n")
