import io
import re

import nbclient
import nbformat
from support import PACKAGE, PATIENCE, ROOT, calling, run_program

from runstream import Agent, Script, StreamRenderer


def load():
    yield "300 rows\x1b]0;title\x07\n"


def rendered(**shown):
    file = io.StringIO()
    renderer = StreamRenderer(file=file, **shown)
    for event in calling(load).stream("Load."):
        renderer.feed(event)
    renderer.close()
    return file.getvalue()


def test_the_renderer_shows_what_it_is_asked_to_and_no_control_sequence():
    whole, brief = rendered(), rendered(show_tool_output=False, show_input=True)
    assert all(text in whole for text in ["load", "300 rows", "Done.", "2 steps"])
    assert "\x1b" not in whole and "Load." not in whole
    assert "300 rows" not in brief and "Load." in brief


def test_a_pipe_gets_only_the_answer(capsys):
    assert calling(load).run_live("Load.").output == "Done."
    shown = capsys.readouterr()
    assert shown.out == "Done." and "300 rows" in shown.err


def test_a_file_that_takes_only_ascii_loses_only_symbols():
    file = io.TextIOWrapper(io.BytesIO(), encoding="ascii")
    Agent(Script().says("Déjà vu")).run_live("Hi", renderer=StreamRenderer(file=file))
    assert b"D?j? vu" in file.buffer.getvalue()


class Watching(nbclient.NotebookClient):
    def process_message(self, message, cell, index):
        self.kinds.append(message["msg_type"])
        return super().process_message(message, cell, index)


def test_the_example_notebook_runs_and_updates_one_display():
    notebook = nbformat.read(PACKAGE / "examples/notebook.ipynb", 4)
    hostile = 'Agent(Script().says("`<img src=x onerror=f()>` & <script>")).run_live("Hi");'
    asking = """
import builtins
pay = tool(lambda: "Paid.", name="pay", needs_approval=True)
def paying():
    return Agent(Script().calls("pay").says("Done."), tools=[pay]).run("Go").history[2]
print(paying())
builtins.input = lambda prompt: print(prompt) or "y"
print(paying())"""
    notebook.cells += map(nbformat.v4.new_code_cell, [hostile, asking])
    client = Watching(notebook, timeout=2 * PATIENCE)
    client.kinds = []
    client.execute()
    _, live, plain, awaited, escaped, asked = [
        cell.outputs for cell in notebook.cells if cell.cell_type == "code"
    ]
    [display] = live
    assert re.search(
        r"300 rows.*font-weight:bold;\">South</span> grew", display.data["text/html"], re.DOTALL
    )
    assert client.kinds.count("display_data") == 2 < client.kinds.count("update_display_data")
    assert "Tool completed: growth" in "".join(output.text for output in plain)
    assert "".join(output.text for output in awaited) == "**South** grew most, by 30%."
    html = escaped[0].data["text/html"]
    assert set(re.findall(r"<(\w+)", html)) == {"pre", "span"} and "&lt;img" in html
    said = "".join(output.text for output in asked if output.name == "stdout")
    assert re.search(r"allow rule `pay`.*Allow\?.*Paid\.", said, re.DOTALL)


def samples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_readme_s_example_runs(upstream, monkeypatch):
    def respond(body):
        call = {"name": "load_table", "arguments": '{"name": "sales"}'}
        calls = {"tool_calls": [{"index": 0, "id": "a", "function": call}]}
        return [{"content": "Loaded."} if len(body["messages"]) > 1 else calls]

    upstream.respond = respond
    monkeypatch.setenv("RUNSTREAM_MODEL", "openai-chat:m")
    monkeypatch.setenv("MODEL_URL", upstream.url)
    [sample] = samples(PACKAGE / "README.md")
    ended = run_program(sample)
    assert ended.returncode == 0, ended.stderr
    assert "Tool output: 300 rows" in ended.stdout


def test_the_manual_s_samples_run():
    ended = run_program("\n".join(samples(ROOT / "docs/python.md")))
    assert ended.returncode == 0, ended.stderr
