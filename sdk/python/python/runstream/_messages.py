"""What `query` yields."""

from dataclasses import dataclass
from typing import Any, TypeAlias

from ._result import Usage
from ._sources import GeneratedFile, Source
from .events import AnyEvent


@dataclass(frozen=True)
class TextBlock:
    text: str
    sources: tuple[Source, ...] = ()
    """What it cites, with places counted in this block."""


@dataclass(frozen=True)
class ThinkingBlock:
    thinking: str


@dataclass(frozen=True)
class ToolUseBlock:
    id: str
    name: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ToolResultBlock:
    tool_use_id: str
    content: str
    is_error: bool


@dataclass(frozen=True)
class ProviderToolUseBlock:
    """A call that the model's provider ran itself, such as a web search."""

    id: str
    name: str
    input: dict[str, Any]


@dataclass(frozen=True)
class ProviderToolResultBlock:
    tool_use_id: str
    content: str
    is_error: bool
    sources: tuple[Source, ...]
    """What it found or read."""


AssistantBlock: TypeAlias = (
    TextBlock
    | ThinkingBlock
    | ToolUseBlock
    | ProviderToolUseBlock
    | ProviderToolResultBlock
    | GeneratedFile
)


@dataclass(frozen=True)
class AssistantMessage:
    """One whole response of the model."""

    content: list[AssistantBlock]
    model: str

    @property
    def text(self) -> str:
        return "".join(block.text for block in self.content if isinstance(block, TextBlock))


@dataclass(frozen=True)
class UserMessage:
    """A call's result, or a message that joined in mid-run."""

    content: list[TextBlock | ToolResultBlock]


@dataclass(frozen=True)
class StreamEvent:
    """An event that is no whole message, such as a delta."""

    event: AnyEvent


@dataclass(frozen=True, kw_only=True)
class ResultMessage:
    """Always last."""

    run_id: str
    status: str
    stop_reason: str | None
    is_error: bool
    result: str
    """The last step's text."""
    parsed: Any
    """The same as the agent's `output` type, if it has one."""
    num_turns: int
    duration_ms: int
    usage: Usage
    total_cost_usd: float | None
    checkpoint: dict[str, Any] | None
