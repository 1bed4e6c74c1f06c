import pytest
from support import ROOT, run_program
from test_showing import samples

from runstream import (
    Agent,
    AssistantMessage,
    ConfigError,
    GeneratedFile,
    Model,
    ProviderToolResultBlock,
    ProviderToolUseBlock,
    Reply,
    Script,
    Source,
    TextBlock,
)

SKY = Source("https://sky.example", "Sky")


def searcher():
    reply = Reply().text("Look 👀. ").search("sky", SKY).text("The 🌍 is blue.")
    reply = reply.cite("🌍 is blue", SKY).file("image/png", b"image")
    return Agent(Script().reply(reply), provider_tools=["web_search"])


def test_a_result_has_its_sources_and_files():
    result = searcher().run("Hi")
    [source] = result.sources
    assert (source.url, result.output[source.start : source.end]) == (SKY.url, "🌍 is blue")
    assert result.files == [GeneratedFile("image/png", b"image")]


def test_a_stream_shows_a_search_and_a_citation_as_they_come():
    with searcher().stream("Hi") as stream:
        events = {event.type: event.payload for event in stream}
    assert events["provider_tool_called"]["arguments"] == {"query": "sky"}
    assert events["source_cited"]["source"]["start"] == 12


def test_a_query_has_blocks_for_them():
    [message] = [it for it in searcher().query("Hi") if isinstance(it, AssistantMessage)]
    _, call, found, text, file = message.content
    assert call == ProviderToolUseBlock(call.id, "web_search", {"query": "sky"})
    assert found == ProviderToolResultBlock(call.id, "", False, (SKY,))
    assert text == TextBlock("The 🌍 is blue.", (Source(SKY.url, SKY.title, None, 4, 13),))
    assert file.content == b"image"


@pytest.mark.parametrize(
    ("name", "tool", "why"),
    [
        ("deepseek:deepseek-flash", "web_search", "cannot run `web_search`"),
        ("openai:gpt-5.2", {"name": "web_search", "max_uses": 2}, "no option `max_uses`"),
        ("openai:gpt-5.2", "search", "web_search"),
    ],
)
def test_a_tool_or_an_option_is_refused_by_name(name, tool, why):
    with pytest.raises(ConfigError, match=why):
        Agent(Model(name, api_key="k"), provider_tools=[tool])


def test_fees_are_checked():
    with pytest.raises(ConfigError, match="not `search`"):
        Agent(Model("openai:gpt-5.2", api_key="k", price=(1, 2), fees={"search": 0.01}))


def test_the_manual_s_sample_runs():
    [sample] = samples(ROOT / "docs/provider-tools.md")
    assert "supports: sky is blue" in run_program(sample).stdout
