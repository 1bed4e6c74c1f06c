"""What a run came to."""

from dataclasses import dataclass, field, fields
from typing import Any, TypeAlias

from ._input import InputRequest
from ._sources import GeneratedFile, Source, file_in, parts_said, sources_of

Json: TypeAlias = dict[str, Any]
Message: TypeAlias = dict[str, Any]
"""A `role` and its `parts`, as in the log. One that you write may have a `content` string instead."""


@dataclass(frozen=True, kw_only=True)
class Usage:
    """Tokens and cost over every model call, those of sub-agents too."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0
    cost_usd: float | None = None
    """`None` if some price is not known."""
    estimated: bool = False
    """Some figures are estimates, because the provider reported none."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @classmethod
    def _read(cls, usage: dict[str, Any]) -> "Usage":
        return cls(**{it.name: usage[it.name] for it in fields(cls) if it.name in usage})


@dataclass(frozen=True, kw_only=True)
class Result:
    """What a run came to. It is the same whether the run was streamed or awaited."""

    run_id: str
    status: str
    """`completed`, `paused`, or `suspended`. In an error, `failed` or `cancelled`."""
    stop_reason: str | None
    output: str
    """The last step's text."""
    parsed: Any = None
    """The output as the agent's `output` type, if it has one and the run completed."""
    steps: int
    tool_calls: int
    duration_ms: int
    usage: Usage
    pending: list[InputRequest]
    """The calls that wait for a decision."""
    new_messages: list[Message] = field(repr=False)
    """The whole steps that the run added after its input."""
    history: list[Message] = field(repr=False)
    """What the next turn starts from. It is empty where a store keeps the conversation."""
    checkpoint: dict[str, Any] | None = field(repr=False)
    """What `resume` takes, if the run has not ended. It can be saved as JSON."""
    unanswered: list[Message] = field(repr=False)
    """Steering messages that the run ended before it could take up. They are in `history` too."""

    @property
    def sources(self) -> list[Source]:
        """What the output cites, with places counted in it."""
        return sources_of(self.output, self.new_messages)

    @property
    def files(self) -> list[GeneratedFile]:
        """The files that the model made in this run, such as images."""
        return [file_in(part) for part in parts_said(self.new_messages, "file")]

    @classmethod
    def _read(cls, result: dict[str, Any]) -> "Result":
        summary = result["summary"]
        return cls(
            run_id=result["run_id"],
            status=result["status"],
            stop_reason=result["stop_reason"],
            output=result["output"],
            steps=summary["steps"],
            tool_calls=summary["tool_calls"],
            duration_ms=summary["duration_ms"],
            usage=Usage._read(summary["usage"]),
            pending=[InputRequest(**request) for request in result["pending"]],
            new_messages=result.get("new_messages", []),
            history=result.get("history", []),
            checkpoint=result.get("checkpoint"),
            unanswered=result.get("unanswered", []),
        )
