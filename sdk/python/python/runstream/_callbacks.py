"""Running Python functions for the native module, which knows each by a number.

A plain function gets a thread of its own. A coroutine runs on the loop of whoever reads the run,
or on a shared one in the background if they have none to spare. All of these threads are daemons,
so a function that never returns does not keep the process alive.
"""

import asyncio
import contextvars
import inspect
import itertools
import logging
import os
import threading
import traceback
import weakref
from collections.abc import Callable, Generator
from contextlib import aclosing, closing, suppress
from typing import Any

from ._encoding import encode, whole
from ._native import Call, next_message

log = logging.getLogger("runstream")
_keys = itertools.count(1)
_depth = contextvars.ContextVar("runstream_depth", default=0)
"""Which background loop is free. A coroutine that calls `run` blocks the one that it is on."""


class Caller:
    """Whoever reads a run. Its callbacks see their context variables, and use their loop."""

    def __init__(self, pauses: bool) -> None:
        self.pauses = pauses
        self.deps: object = None
        """Those of its run, which come before an agent's."""
        self.loop: asyncio.AbstractEventLoop | None = None
        self.context, self.depth = contextvars.copy_context(), _depth.get()
        self.stoppable: set[int] = set()
        """The calls in progress that will notice a cancel, and so are worth waiting for."""
        self.key = next(_keys)
        _callers[self.key] = self
        _threads.start_dispatcher()

    def hold(self, agent: object) -> None:
        """Keeps this and the agent's functions alive until the native module releases them."""
        _threads.held[self.key] = (self, agent)


class Callback:
    """A function, and how its arguments and its result cross to the native module."""

    notices_cancel = False

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"{function!r} is not a function.")
        self.function = function
        self.is_async = inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(
            function
        )
        self.key = next(_keys)
        _callbacks[self.key] = self

    def _begin(self, call: Call) -> Any:
        return self.function(call.request())

    def _emit(self, call: Call, item: object) -> None:
        raise TypeError("Only a tool can be a generator.")

    def _end(self, call: Call, value: Any, caller: Caller) -> None:
        raise NotImplementedError

    def _fail(self, call: Call, error: BaseException) -> None:
        """The message may quote what a guardrail was to hold back, so only the log has it."""
        name = getattr(self.function, "__name__", "callback")
        log_failure(logging.ERROR, f"The function {name} failed.", call, error)
        refuse(call, f"The function `{name}` raised {type(error).__name__}.")


class Deps:
    """An agent's live values, which the native module knows by a number."""

    def __init__(self, value: object) -> None:
        self.value, self.key = value, next(_keys)
        _deps[self.key] = self


def deps_of(call: Call, key: int | None) -> object:
    """`key` names those of the nearest agent that has any."""
    caller = _callers.get(call.caller)
    if caller and caller.deps is not None:
        return caller.deps
    return None if key is None else _deps[key].value


def log_failure(level: int, line: str, call: Call, error: BaseException) -> None:
    """An exception that quotes one of the user's secrets is logged as text, without it."""
    if log.isEnabledFor(level):
        told = whole("".join(traceback.format_exception(error)))
        if (masked := call.mask(told)) == told:
            log.log(level, "%s", line, exc_info=error)
        else:
            log.log(level, "%s\n%s", line, masked)


def reply(call: Call, value: object, file: tuple[str, bytes] | None = None) -> None:
    call.finish(encode({"Ok": value}), file)


def refuse(call: Call, why: str) -> None:
    call.finish(encode({"Err": whole(why)}))


class _Execution:
    """One call, from its start until its function has returned."""

    def __init__(self, call: Call, callback: Callback, caller: Caller) -> None:
        self.call, self.callback, self.caller = call, callback, caller
        self.context = caller.context.copy()
        self.task: asyncio.Task[None] | None = None

    def start(self) -> None:
        if self.callback.is_async:
            self._schedule(lambda: self.callback._begin(self.call))
        else:
            run = self.context.run
            threading.Thread(
                target=run, args=[self._run], name="runstream-tool", daemon=True
            ).start()

    def abandon(self) -> None:
        if self.task:
            with suppress(RuntimeError):  # Its loop has been closed.
                self.task.get_loop().call_soon_threadsafe(self.task.cancel)

    def fail(self, error: BaseException) -> None:
        if not self.call.is_over():
            self.callback._fail(self.call, error)
        self._forget()

    def _forget(self) -> None:
        _threads.executions.pop(self.call.id, None)
        self.caller.stoppable.discard(self.call.id)

    def _run(self) -> None:
        try:
            if self.callback.notices_cancel:
                self.caller.stoppable.add(self.call.id)
            value = None if self.call.is_over() else self.callback._begin(self.call)
            if inspect.isawaitable(value) or inspect.isasyncgen(value):
                return self._schedule(lambda: value)
            if inspect.isgenerator(value):
                value = self._drain(value)
            self._end(value)
            self._forget()
        except BaseException as error:
            self.fail(error)

    def _end(self, value: object) -> None:
        if not self.call.is_over():
            self.callback._end(self.call, value, self.caller)

    def _drain(self, items: Generator[object, Any, object]) -> object:
        self.caller.stoppable.add(self.call.id)
        with closing(items):
            while not self.call.is_over():
                try:
                    item = next(items)
                except StopIteration as end:
                    return end.value
                self.callback._emit(self.call, item)
        return None

    def _schedule(self, begin: Callable[[], Any]) -> None:
        def create() -> None:
            self.task = asyncio.ensure_future(self._await(begin))
            self.task.add_done_callback(done)

        def done(task: asyncio.Task[None]) -> None:
            if not task.cancelled():
                task.exception()  # The run has been told, so asyncio need not log it.
            self._forget()

        self.caller.stoppable.add(self.call.id)
        context = self.context.copy()
        loop = self.caller.loop
        # A stored turn can outlast the loop that started it.
        if not loop or loop.is_closed():
            context.run(_depth.set, self.caller.depth + 1)
            loop = _threads.loop(self.caller.depth)
        loop.call_soon_threadsafe(create, context=context)

    async def _await(self, begin: Callable[[], Any]) -> None:
        try:
            value = None if self.call.is_over() else begin()
            if inspect.isawaitable(value):
                value = await value
            if inspect.isasyncgen(value):
                async with aclosing(value):
                    async for item in value:
                        self.callback._emit(self.call, item)
                        if self.call.is_over():
                            break
                value = None
            self._end(value)
        except (Exception, SystemExit) as error:
            self.fail(error)
        except BaseException as error:
            self.fail(error)
            raise


class _Threads:
    """What a forked child must start afresh."""

    def __init__(self) -> None:
        self.executions: dict[int, _Execution] = {}
        self.held: dict[int, object] = {}
        self._lock = threading.Lock()
        self._is_dispatching = False
        self._loops: dict[int, asyncio.AbstractEventLoop] = {}

    def start_dispatcher(self) -> None:
        with self._lock:
            if not self._is_dispatching:
                threading.Thread(target=self._dispatch, name="runstream", daemon=True).start()
                self._is_dispatching = True

    def loop(self, depth: int) -> asyncio.AbstractEventLoop:
        with self._lock:
            if depth not in self._loops:
                loop = asyncio.new_event_loop()
                name = "runstream-loop"
                threading.Thread(target=_keep_running, args=[loop], name=name, daemon=True).start()
                self._loops[depth] = loop
            return self._loops[depth]

    def _dispatch(self) -> None:
        while True:
            self._handle(next_message())

    def _handle(self, message: Call | tuple[Any, ...]) -> None:
        match message:
            case Call():
                self._start(message)
            case ("log", level, line):
                log.log(level, "%s", line)
            case ("abandon", call_id) if abandoned := self.executions.get(call_id):
                abandoned.abandon()
            case ("release", caller_key):
                self.held.pop(caller_key, None)

    def _start(self, call: Call) -> None:
        callback, caller = _callbacks.get(call.target), _callers.get(call.caller)
        if not (callback and caller):
            return refuse(call, "Nobody is reading the run any more.")
        execution = self.executions[call.id] = _Execution(call, callback, caller)
        try:
            execution.start()
        except RuntimeError as error:  # There are no more threads, or the loop has just closed.
            execution.fail(error)


def _keep_running(loop: asyncio.AbstractEventLoop) -> None:
    """One task can stop a loop, as by `sys.exit`, but other runs share this one."""
    while True:
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _start_afresh() -> None:
    global _threads
    _threads = _Threads()


_callbacks = weakref.WeakValueDictionary[int, Callback]()
_callers = weakref.WeakValueDictionary[int, Caller]()
_deps = weakref.WeakValueDictionary[int, Deps]()
_threads = _Threads()
os.register_at_fork(after_in_child=_start_afresh)
