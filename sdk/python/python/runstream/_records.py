"""What is kept of users and their work, as both a `Store` and a server's `Client` reach it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, TypeAlias, cast

from ._encoding import Path, encode, refuse_unknown
from ._errors import describing
from ._jobs import afinish, finish
from ._native import Client, Job, Store
from ._result import Json
from ._turn import File

Filter: TypeAlias = str | int | bool | datetime | None

_SEARCH = ["user", "agent", "q", "pending", "since", "until"]
_FILTERS = {
    "runs": [*_SEARCH, "session_id", "status"],
    "sessions": _SEARCH,
    "messages": ["head"],
    "usage": ["by", "model", "sort", "user", "agent", "since", "until"],
}


def listing(what: str, query: Mapping[str, Filter], *within: str) -> Json:
    refuse_unknown(query, [*_FILTERS[what], "limit", "cursor"])
    # A time with no zone is local, as everywhere in Python.
    query = {
        name: it.astimezone(timezone.utc) if isinstance(it, datetime) else it
        for name, it in query.items()
    }
    return {what: [*within, query] if within else query}


def _upload(file: Path | File, name: str | None, user: str | None) -> tuple[Json, bytes | None]:
    if isinstance(file, File):
        return {"upload": {"name": name or file.name, "user": user}}, file.data
    if not isinstance(file, str | os.PathLike):
        raise TypeError(f"An upload is a path or a File(name, data), not {type(file).__name__}.")
    return {"upload": {"name": name or os.path.basename(file), "user": user, "path": file}}, None


def _secret(user: str, name: str, value: str) -> Json:
    # Checked here, since a later error could quote it.
    if not isinstance(value, str):
        raise TypeError(f"A secret's value is a string, not {type(value).__name__}.")
    return {"set_secret": [user, name, value]}


class _Holder(ABC):
    @abstractmethod
    def _open(self) -> Client | Store: ...

    def _job(self, request: Json, data: bytes | None = None) -> Job:
        with describing():
            return self._open().records(encode(request), data)


class Records(_Holder):
    """Each method gives the JSON of the HTTP API. A page has `data` and `next_cursor`."""

    def _ask(self, request: Json, data: bytes | None = None) -> Any:
        return finish(self._job(request, data))

    def sessions(self, **query: Filter) -> Json:
        """A page, the most recently used first.

        It takes `user`, `agent`, `q` (words in the messages), `pending`, `since`, `until`, `limit`
        and `cursor`. A time is a `datetime` or RFC 3339 text.
        """
        return cast(Json, self._ask(listing("sessions", query)))

    def runs(self, **query: Filter) -> Json:
        """A page, newest first, by `session_id`, `status` and all that `sessions` takes."""
        return cast(Json, self._ask(listing("runs", query)))

    def usage(self, **query: Filter) -> Json:
        """A page of totals of runs, tokens and cost.

        `by` is one or more of "user", "agent", "model" and "day", with commas between. It also
        takes `user`, `agent`, `model`, `sort`, `since`, `until`, `limit` and `cursor`.
        """
        return cast(Json, self._ask(listing("usage", query)))

    def delete_session(self, session_id: str) -> None:
        self._ask({"delete_session": session_id})

    def delete_run(self, run_id: str, *, session_id: str | None = None) -> None:
        """Cancels and erases it. In a session, the turns that continue it go too.

        For a run that a fork shares, `session_id` says which session loses it.
        """
        self._ask({"delete_run": [run_id, session_id]})

    def upload(
        self, file: Path | File, *, name: str | None = None, user: str | None = None
    ) -> Json:
        """Stores a file for 24 hours. A run takes what this gives among its `files`."""
        return cast(Json, self._ask(*_upload(file, name, user)))

    def delete_file(self, file_id: str) -> None:
        self._ask({"delete_file": file_id})

    def set_secret(self, user: str, name: str, value: str) -> None:
        """Stores it, encrypted, for the user's runs. It cannot be read back."""
        self._ask(_secret(user, name, value))

    def secrets(self, user: str) -> list[Json]:
        """The `name` and `updated_at` of each of the user's secrets."""
        return cast(list[Json], self._ask({"secrets": user}))

    def delete_secret(self, user: str, name: str) -> None:
        self._ask({"delete_secret": [user, name]})

    def erase_user(self, user: str) -> None:
        """Erases their sessions, runs, uploads, secrets and workspace, and ends their tokens."""
        self._ask({"erase_user": user})


class AsyncRecords(_Holder):
    """The methods of `Records`, to await."""

    async def _aask(self, request: Json, data: bytes | None = None) -> Any:
        return await afinish(self._job(request, data))

    async def asessions(self, **query: Filter) -> Json:
        return cast(Json, await self._aask(listing("sessions", query)))

    async def aruns(self, **query: Filter) -> Json:
        return cast(Json, await self._aask(listing("runs", query)))

    async def ausage(self, **query: Filter) -> Json:
        return cast(Json, await self._aask(listing("usage", query)))

    async def adelete_session(self, session_id: str) -> None:
        await self._aask({"delete_session": session_id})

    async def adelete_run(self, run_id: str, *, session_id: str | None = None) -> None:
        await self._aask({"delete_run": [run_id, session_id]})

    async def aupload(
        self, file: Path | File, *, name: str | None = None, user: str | None = None
    ) -> Json:
        return cast(Json, await self._aask(*_upload(file, name, user)))

    async def adelete_file(self, file_id: str) -> None:
        await self._aask({"delete_file": file_id})

    async def aset_secret(self, user: str, name: str, value: str) -> None:
        await self._aask(_secret(user, name, value))

    async def asecrets(self, user: str) -> list[Json]:
        return cast(list[Json], await self._aask({"secrets": user}))

    async def adelete_secret(self, user: str, name: str) -> None:
        await self._aask({"delete_secret": [user, name]})

    async def aerase_user(self, user: str) -> None:
        await self._aask({"erase_user": user})
