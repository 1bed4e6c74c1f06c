"""Draws docs/peers.svg from the table of peers in docs/performance.md."""

import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parents[3] / "docs"

page = (DOCS / "performance.md").read_text(encoding="utf-8")
lines = page[page.index("| | Burst") :].split("\n\n")[0].splitlines()
head, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
names = [row[0] for row in rows]
colours = ["#1a7f64" if name.startswith("Runstream") else "#98a2b0" for name in names]

plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "peers", "font.size": 10})
figure, panels = plt.subplots(1, 3, figsize=(10, 3), sharey=True, layout="constrained")
for panel, column in zip(panels, [1, 4, 6], strict=True):
    cells = [re.findall(r"[\d.]+", row[column]) for row in rows]
    medians = [float(cell[0]) for cell in cells]
    bars = panel.barh(names, medians, color=colours)
    panel.bar_label(bars, [cell[0] for cell in cells], padding=3)
    panel.set_title(head[column], loc="left")
    panel.set(xlim=(0, max(medians) * 1.2), xticks=[])
    panel.spines[["top", "right", "bottom"]].set_visible(False)
    panel.tick_params(length=0)
panels[0].invert_yaxis()
figure.savefig(DOCS / "peers.svg", metadata={"Date": None, "Creator": None})
