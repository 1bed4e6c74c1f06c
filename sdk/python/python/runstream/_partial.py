"""The fold from a run's events to its JSON answer, as far as that is written."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar, overload

from ._native import Event
from ._partial_json import MISSING, Frame, PartialJson
from ._partial_shape import Shape

T = TypeVar("T")

_COPIES_PER_CHARACTER = 32
"""Wider lists and dicts wait for more text, which keeps the whole cost in line with the length."""
_ENDS_ATTEMPT = ("step_started", "step_discarded", "run_resumed", "assistant_message")


@dataclass
class _Typed:
    """An unfinished array or object, with the first `count` of its entries converted."""

    frame: Frame
    shape: Shape
    content: Any
    count: int = 0

    def put(self, content: Any, key: str, value: Any) -> None:
        if value is MISSING or not (entry := self.shape.entry(key)):
            return
        if self.frame.is_array:
            content.append(value)
        else:
            content[entry[0]] = value

    def made_with(self, latest: Any) -> Any:
        for key, value in self.frame.entries[self.count :]:
            if entry := self.shape.entry(key):
                self.put(self.content, key, entry[1].whole(value))
        self.count = len(self.frame.entries)
        content = self.content.copy()
        self.put(content, self.frame.key, latest)
        try:
            return self.shape.unfinished(content)
        except Exception:  # Such as from a `model_post_init` that needs every field.
            return MISSING


class PartialOutput(Generic[T]):
    """A run's JSON answer while it is being written, from the events of any run.

    Strings grow, other values come whole, and a required field that has not come is `None`.

    Args:
        output: The type to make, as for `Agent`. By default it is plain JSON.
        tool: Follows the arguments of the latest call to this tool, in place of the answer.
    """

    @overload
    def __init__(self, output: type[T], *, tool: str | None = None) -> None: ...
    @overload
    def __init__(
        self: "PartialOutput[Any]", output: Any = None, *, tool: str | None = None
    ) -> None: ...
    def __init__(self, output: Any = None, *, tool: str | None = None) -> None:
        self.value: T | None = None
        """`None` before the JSON begins, and after a retry or a failed validation took it back."""
        self._shape, self._tool = Shape(Any if output is None else output), tool
        self._json = PartialJson()
        self._open: list[_Typed] = []
        self._is_streaming = False
        """The attempt's start was seen, so its deltas are not the middle of something."""
        self._credit = self._streamed = 0
        self._said = ""
        """The latest whole response, with those that it continues."""
        self._called: tuple[str | None, Any] = (None, MISSING)
        """The id and arguments of the tool's latest whole call, unless it was refused."""
        self._begun: list[str] = []

    def update(self, event: Event) -> bool:
        """Takes the run's next event, and says whether `value` is new."""
        kind = event.type
        piece = (self._follow_tool if self._tool else self._follow_answer)(kind, event)
        json = self._json
        json.push(piece)
        self._credit += len(piece) * _COPIES_PER_CHARACTER
        if kind in _ENDS_ATTEMPT:
            self._is_streaming = kind == "step_started"
        if not json.has_changed or (self._is_streaming and self._credit < json.width):
            return False
        self._credit, json.has_changed = 0, False
        before, value = self.value, self._made()
        self.value = None if value is MISSING else value
        return self.value is not before

    def _made(self) -> Any:
        if not self._json.is_open:
            return self._shape.whole(self._json.whole)
        shape: Shape | None = self._shape
        known, self._open = self._open, []
        for depth, frame in enumerate(self._json.frames):
            kind = list if frame.is_array else dict
            if not shape or not shape.grows_as(kind):
                shape = None
                break
            is_known = depth < len(known) and known[depth].frame is frame
            self._open.append(known[depth] if is_known else _Typed(frame, shape, kind()))
            shape = entry[1] if (entry := shape.entry(frame.key)) else None
        value, text = MISSING, self._json.open_text()
        if text is not None and shape and shape.grows_as(str):
            value = shape.unfinished(text)
        for typed in reversed(self._open):
            value = typed.made_with(value)
        return value

    def _follow_answer(self, kind: str, event: Event) -> str:
        """Gives the text to parse next."""
        if kind == "text_delta" and self._is_streaming:
            text: str = event.payload["text"]
            self._streamed += len(text)
            return text
        whole = ""
        if kind == "step_started":
            if event.payload.get("continues") and not self._streamed:
                return ""
        elif kind == "assistant_message" and event.payload["finish"] != "tool_calls":
            parts = event.payload["message"]["parts"]
            text = "".join(part["text"] for part in parts if part["type"] == "text")
            whole = self._said + text
            # They differ if deltas were left out, or a code fence was taken off.
            if self._is_streaming and self._streamed == len(text):
                self._said, self._streamed = whole, 0
                self._json.end()
                return ""
        elif kind == "run_completed":
            if (event.payload.get("error") or {}).get("code") != "invalid_output":
                whole = event.payload["output"]
            if whole == self._said:
                return ""
        elif not (
            kind == "assistant_message"
            or (kind in _ENDS_ATTEMPT and self._is_streaming)
            or (kind == "user_message" and event.payload["source"] == "runtime")
        ):
            return ""
        self._json, self._said, self._streamed = PartialJson(), whole, 0
        self._json.push(whole)
        self._json.end()
        return ""

    def _follow_tool(self, kind: str, event: Event) -> str:
        """Gives the text to parse next."""
        fields = event.payload
        call_id, is_ours = fields.get("call_id"), fields.get("tool") == self._tool
        calls = [
            part
            for part in (fields["message"]["parts"] if kind == "assistant_message" else ())
            if part["type"] == "tool_call" and part["tool"] == self._tool
        ]
        if kind == "tool_input_delta" and is_ours and self._is_streaming:
            if call_id not in self._begun:
                self._begun.append(fields["call_id"])
                self._json = PartialJson()
            return str(fields["text"]) if call_id == self._begun[-1] else ""
        if calls:
            is_json = "unparsed_arguments" not in calls[-1]
            self._called = (calls[-1]["call_id"], calls[-1]["arguments"] if is_json else MISSING)
        elif kind in ("tool_called", "tool_failed", "tool_denied") and call_id == self._called[0]:
            self._called = (call_id, fields.get("arguments", MISSING))
        elif not (kind in _ENDS_ATTEMPT and self._begun):
            return ""
        self._json, self._begun = PartialJson(self._called[1]), []
        return ""
