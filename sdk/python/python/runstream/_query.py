"""A run as whole messages."""

from collections.abc import AsyncIterator, Iterator
from typing import TypeAlias

from ._errors import RunError
from ._messages import (
    AssistantBlock,
    AssistantMessage,
    ProviderToolResultBlock,
    ProviderToolUseBlock,
    ResultMessage,
    StreamEvent,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
)
from ._reader import Source
from ._result import Result
from ._sources import file_in, sources_in
from ._streams import AsyncStream, Stream
from .events import AnyEvent, Part

QueryMessage: TypeAlias = AssistantMessage | UserMessage | StreamEvent | ResultMessage


class Query:
    """One run, for one `for` or `async for`. An error in it is raised after its `ResultMessage`."""

    def __init__(self, source: Source, includes_events: bool) -> None:
        self._source: Source | None = source
        self._includes_events, self._model = includes_events, ""

    def _claim(self) -> Source:
        source, self._source = self._source, None
        if source is None:
            raise RuntimeError("A query can be read only once.")
        return source

    def __iter__(self) -> Iterator[QueryMessage]:
        with Stream(self._claim()) as stream:
            try:
                yield from filter(None, map(self._message, stream))
            except RunError as error:
                yield _ending(error.partial, True)
                raise
            yield _ending(stream.finish(), False)

    async def __aiter__(self) -> AsyncIterator[QueryMessage]:
        async with AsyncStream(self._claim()) as stream:
            try:
                async for event in stream:
                    if message := self._message(event):
                        yield message
            except RunError as error:
                yield _ending(error.partial, True)
                raise
            yield _ending(await stream.finish(), False)

    def _message(self, event: AnyEvent) -> QueryMessage | None:
        match event.type:
            case "step_started":
                self._model = event.payload["model"]
            case "assistant_message":
                blocks = map(_block, event.payload["message"]["parts"])
                return AssistantMessage([block for block in blocks if block], self._model)
            case "user_message":
                parts = event.payload["message"]["parts"]
                return UserMessage([TextBlock(it["text"]) for it in parts if it["type"] == "text"])
            case "tool_completed":
                return _tool_result(event.payload["call_id"], event.payload["output"], False)
            case "tool_failed":
                return _tool_result(
                    event.payload["call_id"], event.payload["error"]["message"], True
                )
            case "tool_denied":
                return _tool_result(event.payload["call_id"], event.payload["reason"], True)
        return StreamEvent(event) if self._includes_events else None


def _block(part: Part) -> AssistantBlock | None:
    match part["type"]:
        case "text":
            return TextBlock(part["text"], sources_in(part))
        case "reasoning" if part["text"]:
            return ThinkingBlock(part["text"])
        case "tool_call":
            return ToolUseBlock(part["call_id"], part["tool"], part["arguments"])
        case "provider_tool_call":
            return ProviderToolUseBlock(part["call_id"], part["tool"], part["arguments"])
        case "provider_tool_result":
            failed, found = part.get("is_error", False), sources_in(part)
            return ProviderToolResultBlock(part["call_id"], part["output"], failed, found)
        case "file":
            return file_in(part)
    return None


def _tool_result(call_id: str, content: str, is_error: bool) -> UserMessage:
    return UserMessage([ToolResultBlock(call_id, content, is_error)])


def _ending(result: Result, is_error: bool) -> ResultMessage:
    return ResultMessage(
        run_id=result.run_id,
        status=result.status,
        stop_reason=result.stop_reason,
        is_error=is_error,
        result=result.output,
        parsed=result.parsed,
        num_turns=result.steps,
        duration_ms=result.duration_ms,
        usage=result.usage,
        total_cost_usd=result.usage.cost_usd,
        checkpoint=result.checkpoint,
    )
