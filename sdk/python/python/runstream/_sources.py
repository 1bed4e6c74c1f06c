"""Tools that the model's provider runs, what an answer cites, and the files that a model makes."""

import base64
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, TypeAlias

from typing_extensions import Required, TypedDict

ProviderToolName: TypeAlias = Literal[
    "web_search", "web_fetch", "code_execution", "image_generation"
]


class ProviderTool(TypedDict, total=False):
    """A tool that the provider runs, with options. A model refuses by name those that it lacks."""

    name: Required[ProviderToolName]
    allowed_domains: Sequence[str]
    blocked_domains: Sequence[str]
    max_uses: int
    country: str


@dataclass(frozen=True)
class Source:
    """A page or document that a text cites, or that a search found. All of it is untrusted text."""

    url: str | None = None
    title: str | None = None
    quote: str | None = None
    """The words of it that are cited."""
    start: int | None = None
    end: int | None = None
    """It supports `text[start:end]`, which with `None` is the text as a whole."""


@dataclass(frozen=True)
class GeneratedFile:
    """A file that the model made, such as an image."""

    media_type: str
    content: bytes = field(repr=False)
    name: str | None = None


def sources_in(part: Mapping[str, Any]) -> tuple[Source, ...]:
    names = [it.name for it in fields(Source)]
    return tuple(Source(*map(source.get, names)) for source in part.get("sources", ()))


def file_in(part: Mapping[str, Any]) -> GeneratedFile:
    return GeneratedFile(part["media_type"], base64.b64decode(part["data"]), part.get("name"))


def parts_said(messages: Iterable[Mapping[str, Any]], kind: str) -> list[Mapping[str, Any]]:
    """The model's parts of one kind."""
    said = [message for message in messages if message["role"] == "assistant"]
    return [part for message in said for part in message["parts"] if part["type"] == kind]


def sources_of(output: str, messages: Iterable[Mapping[str, Any]]) -> list[Source]:
    """What the texts that `output` is made of cite, with places counted in it."""
    found: list[Source] = []
    start = len(output)
    for part in reversed(parts_said(messages, "text")):
        if not output.endswith(part["text"], 0, start):
            break
        start -= len(part["text"])
        found[:0] = [_after(source, start) for source in sources_in(part)]
    return found


def _after(source: Source, before: int) -> Source:
    if source.start is None or source.end is None:
        return source
    return replace(source, start=source.start + before, end=source.end + before)
