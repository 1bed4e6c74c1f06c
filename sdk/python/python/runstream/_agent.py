"""Describing an agent."""

import sys
import threading
import weakref
from collections.abc import Awaitable, Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Literal, TypeAlias, TypedDict

from typing_extensions import Self, Unpack

from . import _native, _server
from ._callbacks import Callback, Caller
from ._deciders import InputHandler, PermissionHandler
from ._encoding import Path, Seconds, encode, listed, refuse_unknown, seconds
from ._errors import config_error, describing
from ._guardrails import Block, Check, Guardrail, guardrail
from ._hooks import Hooks, HookSettings
from ._input import Decision, InputRequest, PermissionRequest
from ._jobs import finish
from ._mcp import McpServer
from ._models import AnyModel, Model, plan_of
from ._query import Query
from ._reader import Source
from ._result import Message
from ._runner import Runner
from ._server import Server, ServerSettings
from ._session import ChatSession
from ._sources import ProviderTool, ProviderToolName
from ._store import Store
from ._structured import Output, OutputValidator
from ._tools import Tool
from ._turn import Budget, Prompt, RunOptions, Turn, budget_of, messages_of

_sessions_lock = threading.RLock()
_LISTS = ("models", "fallbacks", "tools", "mcp", "delegates", "guardrails", "allow", "ask", "deny")
_Reply: TypeAlias = Decision | bool | str | None
_Permission: TypeAlias = Literal["allow", "ask", "deny"] | Block | bool | None


class _Spec(TypedDict, total=False):
    """The settings that fill Rust's `AgentSpec`, which has their defaults and checks."""

    name: str
    instructions: str
    instructions_template: str
    ask: Iterable[str]
    deny: Iterable[str]
    description: str
    temperature: float
    max_output_tokens: int
    reasoning_effort: Literal["none", "minimal", "low", "medium", "high", "xhigh"]
    tool_choice: str
    provider_tools: Iterable[ProviderToolName | ProviderTool]
    extra_body: Mapping[str, Any]
    extra_headers: Mapping[str, str]
    max_steps: int
    max_steps_message: str
    retry_delay: Seconds
    max_parallel_tools: int
    tool_search_threshold: int
    tool_timeout: Seconds
    max_tool_output: int
    context_window: int
    compaction: bool
    output_schema: Mapping[str, Any]


class AgentSettings(_Spec, HookSettings, total=False):
    """What every way of making an agent takes. Most are named as in runstream.toml."""

    base_url: str | None
    api_key: str | None
    models: Iterable[AnyModel]
    """Those that a run or a hook may choose, by name, in place of its own."""
    fallbacks: Iterable[AnyModel]
    compaction_model: AnyModel
    max_retries: int
    budget: Budget
    tools: Iterable[Callable[..., Any]]
    skills: Iterable[Path]
    """Folders of skills, each of which is a folder with a SKILL.md."""
    mcp: Iterable[McpServer]
    delegates: Iterable["Agent"]
    guardrails: Iterable[Guardrail | Check]
    allow: Iterable[str]
    on_input: Callable[[InputRequest], _Reply | Awaitable[_Reply]]
    permission: Callable[[PermissionRequest], _Permission | Awaitable[_Permission]]
    output: Any
    max_sessions: int
    """How many sessions with no store it keeps: 10,000 by default."""
    max_session_memory: int
    """How many bytes those hold together: 256 MiB by default."""


class Agent(Runner):
    """A model, its instructions and its tools. One agent can serve any number of runs at once.

    Args:
        model: `PROVIDER:NAME`, a `Model` or a `Script`. By default the one in RUNSTREAM_MODEL, or
            else one of the first vendor whose key is set.
        settings: See `AgentSettings`.
    """

    name: str
    model: str
    tools: list[dict[str, Any]]
    """Its tools and sub-agents, as the model sees them."""

    def __init__(self, model: AnyModel | None = None, **settings: Unpack[AgentSettings]) -> None:
        self._build({"builtins": {"tools": [], "workspace": {}}}, None, model, settings)

    @classmethod
    def with_builtins(
        cls,
        project_root: Path = ".",
        *,
        model: AnyModel | None = None,
        builtins: Iterable[str] | None = None,
        readable: Iterable[Path] = (),
        secret_files: Iterable[str] = (),
        shell: Mapping[str, Any] | None = None,
        agents_md: bool = False,
        **settings: Unpack[AgentSettings],
    ) -> Self:
        """An agent with the built-in tools, or those in `builtins`, that works in `project_root`.

        Those that only read are allowed, and the others ask. `readable`, `secret_files`, `shell`
        and `agents_md` are as in runstream.toml.
        """
        tools = _native.BUILTIN_TOOLS if builtins is None else listed(builtins, "builtins")
        workspace = {
            "readable": listed(readable, "readable"),
            "secret_files": listed(secret_files, "secret_files"),
            "shell": _timed(shell or {}),
            "agents_md": agents_md,
        }
        source = {"builtins": {"tools": tools, "workspace": workspace}}
        return cls.__new__(cls)._build(source, project_root, model, settings)

    @classmethod
    def from_config(
        cls,
        path: Path | None = None,
        agent: str | None = None,
        *,
        model: AnyModel | None = None,
        project_root: Path | None = None,
        **settings: Unpack[AgentSettings],
    ) -> Self:
        """An agent of a file. Lists given here add to the file's, and other settings replace them.

        A file that you name is trusted. With no `path` it is the nearest runstream.toml,
        which needs `runstream trust` to start programs, choose addresses or widen permissions.
        """
        source = {"file": {"path": path, "agent": agent}}
        return cls.__new__(cls)._build(source, project_root, model, settings)

    def _build(
        self, source: object, root: Path | None, model: AnyModel | None, settings: AgentSettings
    ) -> Self:
        refuse_unknown(settings, AgentSettings.__annotations__)
        given: dict[str, Any] = {name: it for name, it in settings.items() if it is not None}
        if "api_key" in given or "base_url" in given and not isinstance(model, str | None):
            if not isinstance(model, str):
                raise TypeError("`base_url` and `api_key` go with a model's name.")
            model = Model(model, base_url=given.pop("base_url", None), api_key=given["api_key"])
        lists = {name: listed(given.get(name, ()), name) for name in _LISTS}
        _require(lists, mcp=McpServer, delegates=Agent)
        tools = [it if isinstance(it, Tool) else Tool(it) for it in lists["tools"]]
        guards = [it if isinstance(it, Guardrail) else guardrail(it) for it in lists["guardrails"]]
        kinds = {"on_input": InputHandler, "permission": PermissionHandler}
        handlers: dict[str, Callback] = {
            name: kind(given[name]) for name, kind in kinds.items() if name in given
        }
        if isinstance(given.get("output"), Mapping):
            raise TypeError("`output` takes a type. A JSON Schema goes in `output_schema`.")
        self._output = Output(given["output"]) if "output" in given else None
        if self._output:
            handlers["validate_output"] = OutputValidator(self._output.adapter)
        self._has_handler = "on_input" in handlers
        hooks = Hooks(given)
        # The native module knows Python's functions only by number, and only while they are alive.
        self._kept = (model, given, lists, tools, guards, handlers, hooks)
        self._cache = _native.SessionCache(
            _count(given, "max_sessions", 10_000), _count(given, "max_session_memory", 256 << 20)
        )
        # One that the cache has dropped is still found for as long as the program holds it.
        self._sessions = weakref.WeakValueDictionary[str, ChatSession]()
        plan = {
            "base_url": given.get("base_url"),
            "max_retries": given.get("max_retries"),
            "allow": lists["allow"],
            "skills": listed(given.get("skills", ()), "skills"),
            **{name: handler.key for name, handler in handlers.items()},
            "source": source,
            "project_root": root,
            "model": None if model is None else plan_of(model),
            "hooks": hooks.plan(),
            "models": [plan_of(it) for it in lists["models"]],
            "fallbacks": [plan_of(it) for it in lists["fallbacks"]],
            "compaction_model": (it := given.get("compaction_model")) and plan_of(it),
            "tools": [it._plan() for it in tools],
            "mcp": [it._plan for it in lists["mcp"]],
            "guardrails": [it._plan for it in guards],
            "settings": self._spec({**given, "ask": lists["ask"], "deny": lists["deny"]}),
        }
        with describing():
            self._native = _native.Agent(encode(plan), [it._native for it in lists["delegates"]])
        built = finish(self._native.build())
        self.name, self.model, self.tools = built["name"], built["model"], built["tools"]
        return self

    def _spec(self, given: dict[str, Any]) -> dict[str, Any]:
        spec = _timed({name: given[name] for name in _Spec.__annotations__ if name in given})
        if "provider_tools" in spec:
            spec["provider_tools"] = listed(spec["provider_tools"], "provider_tools")
        if (budget := given.get("budget")) is not None:
            limits = budget if isinstance(budget, Mapping) else vars(budget_of(budget))
            spec["budget"] = _timed(limits)
        if self._output:
            spec["output_schema"] = self._output.adapter.json_schema()
        return spec

    def _source(self, prompt: Prompt | None, options: RunOptions) -> Source:
        refuse_unknown(options, RunOptions.__annotations__)
        if options.get("edit") or options.get("regenerate"):
            raise TypeError("Only a `chat_session` has turns to edit or regenerate.")
        turn = Turn(prompt, options, keeps_history=False)
        return self._sourced(lambda it: self._native.start(it.key, turn.json, turn.files), turn)

    def _sourced(self, start: Callable[[Caller], _native.Job], turn: Turn) -> Source:
        def start_with_deps(caller: Caller) -> _native.Job:
            caller.deps = turn.deps
            return start(caller)

        asks = not (turn.pauses or self._has_handler)
        return Source(start=start_with_deps, pauses=turn.pauses, asks=asks, output=self._output)

    def chat_session(
        self,
        session_id: str | None = None,
        *,
        store: Path | Store | None = None,
        user: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        history: Iterable[Message] = (),
        detach: bool = False,
    ) -> ChatSession:
        """A conversation. The same `session_id` gives the same one, until it is deleted.

        Args:
            store: An SQLite file or a `postgres://` URL, so that it outlasts the process. Without
                one, the agent keeps it within `max_sessions` and `max_session_memory`.
            user: Whose a stored one is. One of this id that is another's cannot be reached.
            metadata: Your own notes, for a stored one that is new.
            history: What a new conversation in memory goes on from.
            detach: Whether a stored turn goes on when its stream is left, as a web app wants.
        """
        earlier = messages_of(history, "history")
        if store is not None:
            if earlier:
                raise TypeError("A store keeps the history itself, so it cannot be given one.")
            store = store if isinstance(store, Store) else Store(store)
            with describing():
                notes = encode(metadata or {})
                stored = _native.StoredSession(self._native, store._open(), session_id, user, notes)
            return ChatSession(self, stored, store, detach)
        if detach:
            raise TypeError("`detach` needs a `store`.")
        if user is not None or metadata is not None:
            raise TypeError("`user` and `metadata` need a `store`. In memory, a run takes `user`.")
        with _sessions_lock, describing():
            if session_id is not None and (held := self._sessions.get(session_id)):
                return held
            native = _native.MemorySession(self._native, self._cache, session_id, encode(earlier))
            session = ChatSession(self, native)
            if session_id is not None:
                self._sessions[session_id] = session
            return session

    def serve(self, **settings: Unpack[ServerSettings]) -> None:
        """Runs the durable server until Ctrl-C or SIGTERM. See `ServerSettings`."""
        _server.serve(Server(self, settings))

    async def aserve(self, **settings: Unpack[ServerSettings]) -> None:
        """As `serve`, until it is cancelled. Async tools run on the caller's loop."""
        await _server.aserve(Server(self, settings))

    def start_server(self, **settings: Unpack[ServerSettings]) -> Server:
        """As `serve`, in the background. It returns once the server is listening."""
        return Server(self, settings)._listen()

    def close(self) -> None:
        """Stops its MCP servers, which otherwise stop when it is collected or the process ends."""
        finish(self._native.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Agent {self.name} on {self.model}>"


def _timed(settings: Mapping[str, Any]) -> dict[str, Any]:
    return {name: seconds(it) if isinstance(it, timedelta) else it for name, it in settings.items()}


def _count(given: Mapping[str, Any], name: str, default: int) -> int:
    count = given.get(name, default)
    if not isinstance(count, int) or not 0 <= count <= sys.maxsize:
        raise config_error(f"{name} must be a whole number, 0 or more.", name)
    return count


def _require(lists: dict[str, list[Any]], **kinds: type) -> None:
    for name, kind in kinds.items():
        for item in lists[name]:
            if not isinstance(item, kind):
                raise TypeError(
                    f"Each of `{name}` is an {kind.__name__}, not {type(item).__name__}."
                )


def query(
    prompt: Prompt,
    *,
    agent: Agent | None = None,
    include_partial_messages: bool = False,
    **options: Unpack[RunOptions],
) -> Query:
    """`Agent.query`. With no `agent`, it is one with no tools on the environment's model."""
    agent = agent or Agent()
    return agent.query(prompt, include_partial_messages=include_partial_messages, **options)
