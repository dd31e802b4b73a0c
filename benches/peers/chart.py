#!/usr/bin/env python3
"""Turns what `race.py` and `everyday.py` saved into the manual's tables and the README's chart.

chart.py RACE.json EVERYDAY.json CHART.svg
"""

import json
import math
import statistics
import sys
from pathlib import Path
from typing import Any

Rows = dict[str, Any]

# Each panel's title, and the colour of each set of results in it.
PANELS = {
    "Twenty workloads": {"memory": "#1f6fb2", "cache": "#9cc3e4"},
    "Everyday NumPy": {"loops": "#2e8b57"},
    "More everyday NumPy": {"neighbours": "#2e8b57"},
    "Cases not tuned on": {"held_out": "#2e8b57"},
}
# Ratios are on a logarithmic scale, on which a bar grows from 1.
TICKS = (0.1, 0.3, 1, 3, 10)
LABEL, TOP, HEIGHT, OCTAVE, WIDTH = 150, 78, 510, 28, 375


def number(ms: float) -> str:
    return f"{ms:.{0 if ms >= 100 else 1 if ms >= 3 else 2 if ms >= 0.3 else 3}f}"


def mean(rows: Rows) -> float:
    return statistics.geometric_mean(row["ratio"] for row in rows.values())


def table(results: dict[str, Rows], headings: list[str]) -> str:
    every = [row for rows in results.values() for row in rows.values()]
    names = list(dict.fromkeys(name for row in every for name in row["times"]))
    lines = [[*headings, *names, "Ratio"], ["---"] * (len(names) + 3)]
    for size, rows in results.items():
        for workload, row in rows.items():
            times, ratio = row["times"], f"{row['ratio']:.2f}"
            cells = [
                number(times[name]) + "!" * (name in row["off"]) if name in times else "-"
                for name in names
            ]
            lost = row["ratio"] < 1
            lines.append([size, f"`{workload}`", *cells, f"**{ratio}, lost**" if lost else ratio])
        lines.append([size, "**Geometric mean**", *[""] * len(names), f"**{mean(rows):.2f}**"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def bar(x: float, y: float, width: float, height: float, colour: str) -> str:
    place = f'x="{min(x, x + width):.0f}" y="{y:.0f}"'
    return f'<rect {place} width="{max(abs(width), 1):.0f}" height="{height:.0f}" fill="{colour}"/>'


def panel(left: int, title: str, colours: dict[str, str], results: dict[str, Rows]) -> list[str]:
    first = results[next(iter(colours))]
    order = sorted(first, key=lambda name: -first[name]["ratio"])
    one, pitch = left + LABEL - math.log2(TICKS[0]) * OCTAVE, HEIGHT / len(order)
    parts, thickness = [text(left + LABEL, 40, title)], 0.75 * pitch / len(colours)
    for place, (key, colour) in enumerate(colours.items()):
        y, label = 47 + 13 * place, f"{key}, geometric mean {mean(results[key]):.2f}"
        parts += [bar(left + LABEL, y, 9, 9, colour), text(left + LABEL + 14, y + 9, label)]
        for row, name in enumerate(order):
            length = math.log2(results[key][name]["ratio"]) * OCTAVE
            y = round(TOP + pitch * row + thickness * place)
            parts.append(bar(one, y, length, thickness, colour if length >= 0 else "#c0392b"))
    for row, name in enumerate(order):
        parts.append(text(left + LABEL - 14, TOP + pitch * (row + 0.4) + 4, name, "end"))
    for tick in TICKS:
        x, shade = one + math.log2(tick) * OCTAVE, 0.9 if tick == 1 else 0.15
        parts.append(f'<path d="M{x:.0f} {TOP - 4}v{HEIGHT}" stroke="black" opacity="{shade}"/>')
        parts.append(text(x, TOP + HEIGHT + 12, f"{tick}×", "middle"))
    return parts


def chart(results: dict[str, Rows]) -> str:
    width, height = WIDTH * len(PANELS) + 10, TOP + HEIGHT + 22
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LABEL, 18, "Speed of kfuse over that of the fastest peer. Losses are red."),
    ]
    for place, (title, colours) in enumerate(PANELS.items()):
        parts += panel(WIDTH * place, title, colours, results)
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    workloads, everyday = (json.loads(Path(path).read_text()) for path in sys.argv[1:3])
    print(table(workloads, ["Size", "Workload"]), table(everyday, ["Group", "Case"]), sep="\n\n")
    results = workloads | everyday
    if missing := set().union(*PANELS.values()) - results.keys():
        sys.exit(f"the chart needs results for {', '.join(sorted(missing))}")
    Path(sys.argv[3]).write_text(chart(results))


if __name__ == "__main__":
    main()
