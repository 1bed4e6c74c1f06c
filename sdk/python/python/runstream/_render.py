"""Showing runs on a terminal or in a notebook."""

import os
import sys
import threading
import weakref
from typing import Any, TextIO, TypedDict

from typing_extensions import Self, Unpack

from ._encoding import encode, refuse_unknown
from ._native import Event, HtmlRenderer, TextRenderer

_TICK_SECONDS = 0.1
_NOTEBOOK_COLUMNS = 100


class Shown(TypedDict, total=False):
    show_input: bool
    show_tool_output: bool
    show_reasoning: bool
    show_summary: bool


def format_event_line(event: Event) -> str:
    """Describes an event in one line that is safe to print, such as `Tool called: bash`."""
    return event.message


def is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def is_terminal(file: TextIO | None) -> bool:
    return file is not None and hasattr(file, "isatty") and file.isatty()


def _is_capable(file: TextIO | None) -> bool:
    return is_terminal(file) and os.environ.get("TERM") != "dumb"


def has_color(file: TextIO | None) -> bool:
    return _is_capable(file) and not os.environ.get("NO_COLOR")


class _Text:
    def __init__(self, shown: str, file: TextIO | None) -> None:
        answer_apart = file is None and not is_terminal(sys.stdout)
        self._answer = sys.stdout
        self._progress = file or (sys.stderr if answer_apart else sys.stdout)
        self.ticks = _is_capable(self._progress)
        self._renderer = TextRenderer(shown, self.ticks, has_color(self._progress), answer_apart)
        self._measure()

    def _measure(self) -> None:
        try:
            self._renderer.resize(*os.get_terminal_size(self._progress.fileno()))
        except (AttributeError, OSError):  # It is no terminal, so it has the usual size.
            pass

    def _write(self, texts: tuple[str, str]) -> None:
        for file, text in zip((self._progress, self._answer), texts, strict=True):
            if text and file:
                encoding = getattr(file, "encoding", None) or "utf-8"
                file.write(text.encode(encoding, "replace").decode(encoding))
                file.flush()

    def feed(self, event: Event) -> None:
        self._write(self._renderer.feed(event))

    def tick(self) -> None:
        self._measure()
        self._write(self._renderer.tick())

    def close(self) -> None:
        self._write(self._renderer.close())


class _Notebook:
    """One rich display, which is made at the first event and then updated in place."""

    ticks = True

    def __init__(self, shown: str) -> None:
        self._renderer = HtmlRenderer(shown, _NOTEBOOK_COLUMNS)
        self._display: Any = None
        self._html = ""

    def feed(self, event: Event) -> None:
        self._renderer.feed(event)
        if self._display is None:
            self._display = sys.modules["IPython"].display.DisplayHandle()
            self._display.display({"text/plain": ""}, raw=True)
        if event._request():
            self.tick()

    def tick(self) -> None:
        html, plain = self._renderer.frame()
        if self._display is not None and html != self._html:
            self._html = html
            self._display.update({"text/html": html, "text/plain": plain}, raw=True)

    def close(self) -> None:
        self._renderer.close()
        self.tick()


class StreamRenderer:
    """Shows runs as they happen: Markdown, reasoning, tool calls, sub-agents and a summary.

    In a notebook it updates one display. Elsewhere it draws on standard output if that is a
    terminal; if not, that gets only the answer, and standard error gets the progress.

    Args:
        file: Gets everything, in place of all that.
        show_input: Begin with what the user asked. Off by default.
        show_tool_output: Show tools' output and results. Calls and their errors always show.
        show_reasoning: Show the model's thinking.
        show_summary: End with the run's totals.
    """

    def __init__(self, *, file: TextIO | None = None, **shown: Unpack[Shown]) -> None:
        refuse_unknown(shown, Shown.__annotations__)
        chosen = encode(
            {**dict.fromkeys(Shown.__annotations__, True), "show_input": False, **shown}
        )
        self._view = _Notebook(chosen) if file is None and is_notebook() else _Text(chosen, file)
        self._lock = threading.RLock()
        self._ticking: threading.Event | None = None

    def feed(self, event: Event) -> None:
        """Shows one event."""
        with self._lock:
            self._view.feed(event)
            if event.type in ("run_completed", "run_paused", "run_suspended"):
                self.close()
            elif self._view.ticks and not self._ticking:
                self._ticking = threading.Event()
                ticker = (weakref.ref(self), self._ticking)
                threading.Thread(target=_tick, args=ticker, daemon=True).start()

    def close(self) -> None:
        """Writes out whatever is unfinished. More events can still be fed afterwards."""
        with self._lock:
            if self._ticking:
                self._ticking.set()
            self._ticking = None
            self._view.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _tick(alive: "weakref.ref[StreamRenderer]", stop: threading.Event) -> None:
    """Moves spinners and timers, and draws what a burst of deltas put off."""
    while not stop.wait(_TICK_SECONDS) and (renderer := alive()):
        with renderer._lock:
            try:
                if not stop.is_set():
                    renderer._view.tick()
            except (OSError, ValueError):  # The next `feed` reports that the output is closed.
                return
        del renderer
