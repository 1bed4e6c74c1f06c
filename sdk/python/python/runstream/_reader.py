"""What plain and async streams share, and stopping their runs when the interpreter exits."""

import atexit
import sys
import time
import weakref
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from ._callbacks import Caller, log
from ._encoding import encode
from ._errors import RequestError, RunError, RunstreamError, describing, run_error
from ._jobs import value_of, wait_ready
from ._native import Job
from ._packets import Packer
from ._render import is_terminal
from ._result import Result
from ._structured import Output
from .events import AnyEvent

CLEAN_UP_SECONDS = 0.5
"""How long it then waits for Python's tools to run their `finally` blocks."""
POLL_SECONDS = 0.002


@dataclass(frozen=True, kw_only=True)
class Source:
    """How to start a run, and what its reader is responsible for."""

    start: Callable[[Caller], Job]
    """It keeps the agent, and so its callbacks, alive."""
    pauses: bool
    asks: bool
    """Whether the reader settles requests for input."""
    cancels: bool = True
    """Whether leaving cancels the run."""
    output: Output | None = None


class Reader:
    """What the two kinds of stream share. The job is only asked for more once all is handed out."""

    _is_over = True

    def __init__(self, source: Source) -> None:
        self._source, self._caller = source, Caller(source.pauses)
        with describing():
            self._job = source.start(self._caller)
        self._ready: deque[AnyEvent] = deque()
        self._latest: AnyEvent | None = None
        self._request: dict[str, Any] | None = None
        self._undecided: set[str] = set()
        """The calls that have asked for input, and that nobody is known to have decided."""
        self._result: Result | None = None
        self._error: RunstreamError | None = None
        self._is_over = self._is_unwatched = False
        _open.add(self)

    @property
    def run_id(self) -> str | None:
        """`None` until the first event has been asked for."""
        return self._latest.run_id if self._latest else None

    @property
    def result(self) -> Result | None:
        """What the run came to, once the stream has ended or been closed; partial if it failed."""
        return self._result

    def cancel(self) -> None:
        """Stops the run, from any thread. The stream goes on to its end and raises `RunCancelled`."""
        self._job.cancel()

    def _take(self) -> bool:
        """Says whether the wait is over: there are events, or no more will come."""
        events = self._job.take()
        if events:
            self._ready.extend(events)
            self._latest = events[-1]
            self._request = self._latest._request() if self._source.asks else None
            if self._source.pauses:
                self._note_requests(self._latest)
        elif events is None and not self._is_over:
            self._conclude()
            if self._error:
                raise self._error
        return events != []

    def _note_requests(self, event: AnyEvent) -> None:
        if request := event._request():
            self._undecided.add(request["call_id"])
        elif event.type == "run_paused":
            self._undecided = {it["call_id"] for it in event.payload["pending"]}
        elif call_id := event._decided():
            self._undecided.discard(call_id)

    def _conclude(self) -> None:
        self._is_over = True
        try:
            self._result = self._parse(Result._read(value_of(self._job)))
        except RunstreamError as error:
            self._error = error.with_traceback(None)
            self._result = error.partial if isinstance(error, RunError) else None

    def _parse(self, result: Result) -> Result:
        if self._source.output is None or result.status != "completed":
            return result
        try:
            return replace(result, parsed=self._source.output.adapter.validate_json(result.output))
        except ValidationError as error:
            why = f"The answer fits the schema, but not the output type: {error}"
            raise run_error("invalid_output", why, result) from None

    def _output_type(self, given: Any, tool: str | None) -> Any:
        own = self._source.output
        return own.hint if own and given is None and tool is None else given

    def _outcome(self) -> Result:
        if self._error or not self._result:
            raise self._error or RequestError("The stream was closed before the run ended.")
        return self._result

    def _leave(self) -> bool:
        """Does not wait. Says whether the run had yet to end."""
        self._ready.clear()
        was_over, self._is_over, self._request = self._is_over, True, None
        if not was_over:
            self._job.abandon(bool(self._undecided))
            self._job.leave()
        return not was_over

    def _is_stopping(self) -> bool:
        return self._source.cancels and bool(self._caller.stoppable)

    def _was_sent(self, error: RunError) -> bool:
        """Raising what `run_completed` has told a client would only cut their connection."""
        return self._latest is not None and error.partial.status in ("failed", "cancelled")

    def _packet(self, packer: Packer) -> Any:
        """The next event, or a heartbeat if none has come."""
        if not self._ready:
            return packer.heartbeat
        event = self._ready.popleft()
        return packer.pack(event.seq, event)

    def _command(self, command: object) -> Job:
        with describing():
            return self._job.command(encode(command))

    def _decide(self, call_id: str, decision: dict[str, Any]) -> Job:
        return self._command({"decide": {"call_id": call_id, **decision}})

    def _settled(self, call_id: str) -> None:
        self._undecided.discard(call_id)
        if self._request and self._request["call_id"] == call_id:
            self._request = None

    def _give(self, request: dict[str, Any], decision: dict[str, Any]) -> Job:
        is_unseen = self._is_unwatched and not is_terminal(sys.stderr)
        if is_unseen and request.get("rule") and decision["action"] == "deny":
            log.warning("A call of %r was denied. %r", request["tool"], decision.get("reason"))
        return self._decide(request["call_id"], decision)

    def __del__(self) -> None:
        if not self._is_over:
            self._leave()


def has_ended(job: Job, timeout: float) -> bool:
    try:
        return wait_ready(job, timeout)
    except RuntimeError:  # It is the parent's, and this is a forked child.
        return False


_open = weakref.WeakSet[Reader]()
at_exit: list[Callable[[], None]] = []
"""What is to be closed once no run is alive."""


@atexit.register
def _stop_all() -> None:
    """Cancels the runs that are alive, and gives their tools a moment to clean up."""
    leaving = [reader for reader in list(_open) if reader._leave()]
    deadline = time.monotonic() + 2 * CLEAN_UP_SECONDS
    for reader in leaving:
        if has_ended(reader._job, deadline - time.monotonic()):
            while reader._is_stopping() and time.monotonic() < deadline:
                time.sleep(POLL_SECONDS)
    for close in at_exit:
        close()
