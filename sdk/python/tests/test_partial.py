import asyncio
import datetime
import json
import random
import re
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

import pytest
from pydantic import AfterValidator, BaseModel, Field, RootModel
from support import ROOT, run_program

from runstream import Agent, Client, Event, PartialOutput, Reply, RunError, Script

# Rust and TypeScript are checked against the same file.
CASES = json.loads((ROOT / "testkit/partial.json").read_text())
TEXTS = ["a", "é", "🙂", '"', "\\", "\n", "```", "__proto__", " ", "\x01"]


def event(type, **fields):
    usual = {"seq": 1, "run_id": "run", "time": "2030-01-01T00:00:00.000Z", "type": type}
    return Event({**usual, **CASES["defaults"].get(type, {}), **fields})


def values(pieces, output=None):
    """The value after each piece."""
    partial = PartialOutput(output)
    partial.update(event("step_started"))
    for piece in pieces:
        partial.update(event("text_delta", text=piece))
        yield partial.value


def any_value(chance, depth=0):
    def text():
        return "".join(chance.choices(TEXTS, k=chance.randrange(5)))

    some = range(chance.randrange(5))
    match chance.randrange(2 if depth > 3 else 5):
        case 0:
            return chance.choice([0, -12, 3.25e22, 1e-9, 1234567, True, False, None])
        case 1:
            return text()
        case 2:
            return [any_value(chance, depth + 1) for _ in some]
    return {text(): any_value(chance, depth + 1) for _ in some}


def is_prefix(part, whole):
    if isinstance(part, dict):
        return is_prefix([[*it] for it in part.items()], [[*it] for it in whole.items()])
    if isinstance(part, list) and part:
        last = len(part) - 1
        return part[:last] == whole[:last] and is_prefix(part[last], whole[last])
    return whole[: len(part)] == part if isinstance(part, (str, list)) else part == whole


def test_any_split_of_any_json_ends_in_the_whole_value_by_prefixes():
    chance = random.Random(7)
    for _ in range(300):
        whole = [any_value(chance)]
        style = {"ensure_ascii": chance.random() < 0.5, "indent": chance.choice([None, "\t"])}
        text = json.dumps(whole, **style)
        cuts = [0, *(at for at in range(1, len(text)) if chance.random() < 0.3), len(text)]
        seen = [(it, repr(it)) for it in values(text[a:b] for a, b in pairwise(cuts))]
        assert seen[-1][0] == whole
        assert all(repr(it) == then for it, then in seen), text
        assert all(is_prefix(a, b) for (a, _), (b, _) in pairwise(seen)), text


def test_each_text_has_its_value():
    own = [
        {"text": r'["\ud83d", "\ud83dx\ude42\ud83d\n', "value": ["�", "�x��\n"]},
        {"text": "[" * 200},
    ]
    for case in [*CASES["texts"][1:], *own]:
        for pieces in ([case["text"]], case["text"]):
            assert [*values(pieces)][-1] == case.get("value"), case


@pytest.mark.parametrize("log", CASES["logs"], ids=lambda log: log["name"])
def test_each_log_has_its_values(log):
    partial, shown = PartialOutput(tool=log.get("tool")), None
    for fields, *value in log["events"]:
        if partial.update(event(**fields)):
            shown = partial.value
        assert [shown] == (value or [None]), fields


@dataclass(frozen=True)
class Stop:
    name: str
    kind: Literal["park", "museum"]


class Plan(BaseModel):
    title: str = Field(alias="Title", min_length=3)
    day: datetime.date | None
    stops: list[Stop] = []


def test_the_value_has_its_type_all_the_way_down():
    pieces = ['{"Title": "O', 'slo", "x": [1, 2], "day": "2030-', '05-17", "stops": [{"name": "F']
    pieces += ['ort", "kind": "mus', 'eum"}, {', '"name": "", "kind": "park"}]}']
    seen, day, fort = [*values(pieces, Plan)], datetime.date(2030, 5, 17), Stop("Fort", "museum")
    assert [(it.title, it.day, it.stops) for it in seen] == [
        ("O", None, []),
        ("Oslo", None, []),
        ("Oslo", day, [Stop("F", None)]),
        ("Oslo", day, [Stop("Fort", None)]),
        ("Oslo", day, [fort, Stop(None, None)]),
        ("Oslo", day, [fort, Stop("", "park")]),
    ]
    assert seen[1].model_fields_set == {"title"}
    assert [it.root for it in values(['["a', '", "b'], RootModel[list[str]])] == [["a"], ["a", "b"]]
    assert [*values(['{"stops": {"a', '": 1}}'], Plan)][-1] is None


def test_the_work_is_in_line_with_the_length():
    validated = []
    item = Annotated[int, AfterValidator(lambda number: validated.append(number) or number)]
    text = json.dumps([*range(5000)])
    copies = {id(it): it for it in values(re.findall(".{1,4}", text), list[item])}
    assert len(validated) <= 2 * 5000 and len(copies) > 400
    assert sum(map(len, copies.values())) < 33 * len(text)
    copies = {id(it): it for it in values(['"', *["a" * 10] * 4000], str)}
    assert sum(map(len, copies.values())) < 260 * 40_000


def changing():
    """It is cut off, then fails validation, and then answers in a code fence."""
    script = Script().reply(Reply().deltas('{"Title": "Be').cut())
    script.reply(Reply().deltas('{"Title": "X', '", "day": null}'))
    script.reply(Reply().deltas('```json\n{"Title": "Os', 'lo", "day": null}\n```'))
    return Agent(script, output=Plan, retry_delay=0.001)


def test_local_and_remote_runs_take_back_what_is_void():
    async def read(stream):
        return [it async for it in stream.partial_output()]

    with changing().start_server(listen="127.0.0.1:0") as server:
        remote = [*Client(server.url).stream("Go").partial_output(Plan)]
    local = [*changing().stream("Go").partial_output()]
    for seen in (local, asyncio.run(read(changing().astream("Go"))), remote):
        assert [it and it.title for it in seen][:6] == ["Be", None, "X", None, "Os", "Oslo"]
        assert seen[-1] == Plan(Title="Oslo", day=None)


def test_a_run_whose_answer_never_fits_raises():
    with pytest.raises(RunError, match="schema"):
        [*Agent(Script(lambda _: "{}"), output=Plan).stream("Go").partial_output()]


def test_the_manual_s_sample_runs():
    page = (ROOT / "docs/structured-output.md").read_text()
    ended = run_program(*re.findall(r"```python\n(.*?)```", page, re.DOTALL))
    assert ended.stdout == "('Os', None)\n('Oslo', ['Fj'])\n('Oslo', ['Fjord'])\n", ended.stderr
