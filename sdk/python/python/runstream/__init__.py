"""A streaming runtime for AI agents. A run is an append-only log of events."""

from . import events
from ._agent import Agent, AgentSettings, query
from ._client import AsyncClient, Client
from ._context import RunContext, ToolContext
from ._errors import (
    BudgetExceeded,
    ConfigError,
    GuardrailBlocked,
    MissingSecret,
    ModelError,
    RequestError,
    RunCancelled,
    RunError,
    RunstreamError,
)
from ._guardrails import Block, Guardrail, guardrail
from ._hooks import AfterRun, AfterTool, BeforeModel, BeforeTool
from ._input import Decision, InputRequest, PermissionRequest
from ._mcp import McpOAuth, McpServer
from ._messages import (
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
from ._models import Model, Reply, Script, ScriptRequest
from ._native import VERSION as __version__
from ._native import Event
from ._partial import PartialOutput
from ._query import Query
from ._render import StreamRenderer, format_event_line
from ._result import Result, Usage
from ._server import Server, ServerSettings
from ._session import ChatSession
from ._session_stream import AsyncSessionStream, SessionChange, SessionEvent, SessionStream
from ._sources import GeneratedFile, ProviderTool, Source
from ._store import Store
from ._streams import AsyncStream, Stream
from ._tools import Tool, ToolOutputChunk, tool
from ._turn import Budget, File, RunOptions
from ._webhooks import InvalidSignature, verify_webhook
from .events import AnyEvent

__all__ = [
    "AfterRun",
    "AfterTool",
    "Agent",
    "AgentSettings",
    "AnyEvent",
    "AssistantMessage",
    "AsyncClient",
    "AsyncSessionStream",
    "AsyncStream",
    "BeforeModel",
    "BeforeTool",
    "Block",
    "Budget",
    "BudgetExceeded",
    "ChatSession",
    "Client",
    "ConfigError",
    "Decision",
    "Event",
    "File",
    "GeneratedFile",
    "Guardrail",
    "GuardrailBlocked",
    "InputRequest",
    "InvalidSignature",
    "McpOAuth",
    "McpServer",
    "MissingSecret",
    "Model",
    "ModelError",
    "PartialOutput",
    "PermissionRequest",
    "ProviderTool",
    "ProviderToolResultBlock",
    "ProviderToolUseBlock",
    "Query",
    "Reply",
    "RequestError",
    "Result",
    "ResultMessage",
    "RunCancelled",
    "RunContext",
    "RunError",
    "RunOptions",
    "RunstreamError",
    "Script",
    "ScriptRequest",
    "Server",
    "ServerSettings",
    "SessionChange",
    "SessionEvent",
    "SessionStream",
    "Source",
    "Store",
    "Stream",
    "StreamEvent",
    "StreamRenderer",
    "TextBlock",
    "ThinkingBlock",
    "Tool",
    "ToolContext",
    "ToolOutputChunk",
    "ToolResultBlock",
    "ToolUseBlock",
    "Usage",
    "UserMessage",
    "__version__",
    "events",
    "format_event_line",
    "guardrail",
    "query",
    "tool",
    "verify_webhook",
]
