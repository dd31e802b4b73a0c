#!/usr/bin/env python3
"""Turns what `race.py --save` wrote into the manual's table and the README's chart.

chart.py RESULTS.json CHART.svg
"""

import json
import statistics
import sys
from pathlib import Path
from typing import Any

Rows = dict[str, Any]

CHARTED = {"memory": "#1f6fb2", "cache": "#9cc3e4"}
LEFT, TOP, ROW, UNIT = 150, 56, 22, 100


def number(ms: float) -> str:
    return f"{ms:.{0 if ms >= 100 else 1 if ms >= 3 else 2 if ms >= 0.3 else 3}f}"


def mean(rows: Rows) -> float:
    return statistics.geometric_mean(row["ratio"] for row in rows.values())


def table(results: dict[str, Rows]) -> str:
    every = [row for rows in results.values() for row in rows.values()]
    names = list(dict.fromkeys(name for row in every for name in row["times"]))
    lines = [["Size", "Workload", *names, "Ratio"], ["---"] * (len(names) + 3)]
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


def bar(x: float, y: float, width: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="9" fill="{colour}"/>'


def chart(results: dict[str, Rows]) -> str:
    order = sorted(results["memory"], key=lambda name: -results["memory"][name]["ratio"])
    most = int(max(row["ratio"] for size in CHARTED for row in results[size].values())) + 1
    width, bottom = LEFT + most * UNIT + 20, TOP + ROW * len(order)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 26}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        text(LEFT, 18, "Speed of kfuse over that of the fastest peer"),
    ]
    for place, (size, colour) in enumerate(CHARTED.items()):
        label = f"{size} size, geometric mean {mean(results[size]):.2f}"
        parts += [bar(LEFT + 250 * place, 30, 9, colour), text(LEFT + 250 * place + 14, 39, label)]
        for row, name in enumerate(order):
            length = results[size][name]["ratio"] * UNIT
            parts.append(bar(LEFT, TOP + ROW * row + 9 * place, length, colour))
    parts += [text(LEFT - 8, TOP + ROW * row + 13, name, "end") for row, name in enumerate(order)]
    for tick in range(most + 1):
        x, shade = LEFT + tick * UNIT, 0.9 if tick == 1 else 0.15
        parts.append(f'<path d="M{x} {TOP - 4}V{bottom}" stroke="black" opacity="{shade}"/>')
        parts.append(text(x, bottom + 16, f"{tick}×", "middle"))
    return "\n".join([*parts, "</svg>\n"])


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    results = json.loads(Path(sys.argv[1]).read_text())
    print(table(results))
    if missing := CHARTED.keys() - results.keys():
        sys.exit(f"the chart needs the sizes {', '.join(sorted(missing))}")
    Path(sys.argv[2]).write_text(chart(results))


if __name__ == "__main__":
    main()
