"""MCP servers, whose tools an agent can use."""

from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from typing_extensions import Unpack

from ._encoding import Path, Seconds, listed, refuse_unknown, seconds


class McpSettings(TypedDict, total=False):
    timeout: Seconds
    startup_timeout: Seconds
    only_tools: Iterable[str]
    except_tools: Iterable[str]


class McpOAuth(TypedDict, total=False):
    """How users sign in to a server. Most servers that want OAuth need none of this."""

    client_id: str
    client_secret: str
    client_metadata_url: str
    issuer: str
    scopes: Iterable[str]
    callback_port: int
    redirect_url: str
    shared: bool
    private_network: bool


class McpServer:
    """Make one with `stdio`, `http` or `from_file`. Its tools are named `SERVER__TOOL`."""

    def __init__(self, plan: dict[str, Any]) -> None:
        self._plan = plan

    @classmethod
    def stdio(
        cls,
        name: str,
        command: Path,
        args: Iterable[Path] = (),
        *,
        env: Mapping[str, str] | None = None,
        cwd: Path | None = None,
        **settings: Unpack[McpSettings],
    ) -> "McpServer":
        """A program that the agent starts, and stops when it is closed."""
        place = {"command": command, "args": listed(args, "args"), "env": env or {}, "cwd": cwd}
        return cls._one({"name": name, "headers": {}, **place}, settings)

    @classmethod
    def http(
        cls,
        name: str,
        url: str,
        *,
        headers: Mapping[str, str] | None = None,
        headers_secret: Mapping[str, str] | None = None,
        oauth: McpOAuth | None = None,
        **settings: Unpack[McpSettings],
    ) -> "McpServer":
        """`headers_secret` gives headers the names of the user's secrets that are their values."""
        place: dict[str, Any] = {"headers": headers or {}, "headers_secret": headers_secret or {}}
        if oauth is not None:
            refuse_unknown(oauth, McpOAuth.__annotations__)
            place["oauth"] = {**oauth, "scopes": listed(oauth.get("scopes", ()), "scopes")}
        return cls._one({"name": name, "url": url, "args": [], "env": {}, **place}, settings)

    @classmethod
    def from_file(cls, path: Path) -> "McpServer":
        """Every server of a JSON file with `mcpServers`."""
        return cls({"file": path})

    @classmethod
    def _one(cls, place: dict[str, Any], settings: McpSettings) -> "McpServer":
        refuse_unknown(settings, McpSettings.__annotations__)
        only = settings.get("only_tools")
        chosen = {
            "timeout": seconds(settings.get("timeout")),
            "startup_timeout": seconds(settings.get("startup_timeout")),
            "only_tools": None if only is None else listed(only, "only_tools"),
            "except_tools": listed(settings.get("except_tools", ()), "except_tools"),
        }
        return cls({"server": place | chosen})
