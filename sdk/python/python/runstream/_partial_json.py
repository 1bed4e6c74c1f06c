"""Reads JSON in pieces, and looks at each character once."""

import json
import re
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

MISSING: Any = object()
"""No value, where `None` is JSON's null."""

_MAX_DEPTH = 127
"""The runtime accepts no deeper answer."""
_PLAIN_TEXT = re.compile(r'[^"\\\x00-\x1f]+')
_WORD = re.compile(r"[0-9a-zE.+-]+")

_Expecting: TypeAlias = Literal[
    "value",
    "value or close",
    "key",
    "key or close",
    "colon",
    "comma or close",
    "text of key",
    "text of value",
    "word",
    "end",
    "fence",
    "language",
    "nothing",
]


@dataclass(eq=False)
class Frame:
    """An unfinished array or object."""

    is_array: bool
    entries: list[tuple[str, Any]] = field(default_factory=list)
    """The finished ones, each after its key."""
    key: str = ""
    """In an object, the key of the value that is being written."""


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return MISSING


class PartialJson:
    """JSON text that is still being written, alone or in a Markdown code fence."""

    def __init__(self, whole: Any = MISSING) -> None:
        self.frames: list[Frame] = []
        self.whole = whole
        self.has_changed = True
        self._expecting: _Expecting = "value"
        self._pieces: list[str] = []
        """Those of the string or word that is being written."""
        self._length = self._backticks = 0
        self._escape = ""
        self._half = ""
        """The first half of a surrogate pair, which waits for the second."""

    @property
    def is_open(self) -> bool:
        return bool(self.frames) or self._expecting == "text of value"

    @property
    def width(self) -> int:
        """About how many entries it takes to copy the unfinished parts."""
        return sum(len(frame.entries) for frame in self.frames) + self._length // 8

    def open_text(self) -> str | None:
        """The string value that is being written."""
        if self._expecting != "text of value":
            return None
        self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    def push(self, text: str) -> None:
        at = 0
        while at < len(text) and self._expecting != "nothing":
            at += self._read(text, at)

    def end(self) -> None:
        """Says that no text follows, which ends a number that stands alone."""
        if self._expecting == "word" and not self.frames:
            self._end_value(_parsed(self._token()))

    def _read(self, text: str, at: int) -> int:
        """Gives the number of characters that it took. With 0, the state has changed."""
        char = text[at]
        match self._expecting:
            case "text of key" | "text of value":
                return self._read_string(text, at)
            case "word":
                if found := _WORD.match(text, at):
                    self._pieces.append(found[0])
                    return len(found[0])
                self._end_value(_parsed(self._token()))
                return 0
            case "fence":
                self._backticks = self._backticks + 1 if char == "`" else 0
                if self._backticks == 3:
                    self._expecting = "language"
                return 1
            case "language":
                if char == "`" or (char.isascii() and char.isalpha()):
                    return 1
                self._expecting = "value"
                return 0
        return 1 if char in " \t\r\n" else self._read_mark(char)

    def _read_mark(self, char: str) -> int:
        expecting = self._expecting
        is_array = bool(self.frames) and self.frames[-1].is_array
        if expecting.endswith("close") and char == ("]" if is_array else "}"):
            entries = self.frames.pop().entries
            self._end_value([value for _, value in entries] if is_array else dict(entries))
        elif (expecting, char) == ("comma or close", ","):
            self._expecting = "value" if is_array else "key"
        elif (expecting, char) == ("colon", ":"):
            self._expecting = "value"
        elif expecting.startswith("key") and char == '"':
            self._expecting = "text of key"
        elif not expecting.startswith("value"):
            return self._fail()
        elif char == '"':
            self._expecting, self.has_changed = "text of value", True
        elif char in "[{" and len(self.frames) < _MAX_DEPTH:
            self.frames.append(Frame(char == "["))
            self._expecting = "value or close" if char == "[" else "key or close"
            self.has_changed = True
        else:
            self._expecting = "word"
            return 0
        return 1

    def _read_string(self, text: str, at: int) -> int:
        char = text[at]
        if self._escape or char == "\\":
            self._escape += char
            if len(self._escape) == (6 if self._escape[1:2] == "u" else 2):
                meant, self._escape = _parsed(f'"{self._escape}"'), ""
                if meant is MISSING:
                    return self._fail()
                self._extend(meant)
        elif char == '"':
            self._extend("")
            if self._expecting == "text of key":
                self.frames[-1].key, self._expecting = self._token(), "colon"
            else:
                self._end_value(self._token())
        elif found := _PLAIN_TEXT.match(text, at):
            self._extend(found[0])
            return len(found[0])
        else:
            return self._fail()
        return 1

    def _extend(self, text: str) -> None:
        half = text if "\ud800" <= text < "\udc00" else ""
        more, self._half = self._half + ("" if half else text), half
        if "\ud800" <= more < "\ue000":
            more = more.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
        self._pieces.append(more)
        self._length += len(more)
        self.has_changed |= bool(more) and self._expecting == "text of value"

    def _token(self) -> str:
        token, self._pieces, self._length = "".join(self._pieces), [], 0
        return token

    def _end_value(self, value: Any) -> None:
        self.has_changed = True
        if value is MISSING:
            self._fail()
        elif self.frames:
            self.frames[-1].entries.append((self.frames[-1].key, value))
            self._expecting = "comma or close"
        else:
            self.whole, self._expecting = value, "nothing" if self._backticks == 3 else "end"

    def _fail(self) -> int:
        self._token()
        self.frames, self.whole, self._escape, self._half = [], MISSING, "", ""
        self._expecting = "nothing" if self._backticks == 3 else "fence"
        self.has_changed = True
        return 0
