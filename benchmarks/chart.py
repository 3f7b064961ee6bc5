"""Draws docs/speed.svg from the tables of docs/performance.md: ``python -m benchmarks.chart``."""

import math
import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
#: Maps each bar's label to the prefix of its table row.
BARS = {
    "Read LibSVM": "Geometric mean of those four",
    "Read CSV": "CSV, 6 digits",
    "Load graph files": "Load all and read a feature",
    "Metapath walks": "Uniform metapath walks",
    "Weighted walks": "Weighted metapath walks",
    "Neighbor sampling": "Fanout [15, 10]",
    "Read a gzip snapshot": "Full read, gzip",
    "Friends-of-friends": "Friends-of-friends, 256^3",
    "Sweeps in memory": "Geometric mean of the large",
    "Sweeps, file to file": "Geometric mean of the eight",
    "Read LibSVM on Spark": "Read 1 GB",
}
LEFT_MARGIN = 160
DECADE_WIDTH = 170
ROW_HEIGHT = 24


def render_chart() -> str:
    lines = (DOCS_DIRECTORY / "performance.md").read_text().splitlines()
    bottom = 34 + ROW_HEIGHT * len(BARS)
    elements = []
    for power in range(3):
        x = LEFT_MARGIN + DECADE_WIDTH * power
        elements.append(f'<path d="M{x} 30V{bottom}" stroke="#d0d7de"/>')
        elements.append(f'<text x="{x}" y="{bottom + 16}" text-anchor="middle">{10**power}x</text>')
    for bar_index, (label, row_prefix) in enumerate(BARS.items()):
        row = next(line for line in lines if line.startswith(f"| {row_prefix}"))
        peer, ratio = re.split(r"\s*\|\s*", row)[-3:-1]
        y = 36 + ROW_HEIGHT * bar_index
        width = round(DECADE_WIDTH * math.log10(float(ratio.rstrip("x"))))
        elements.append(
            f'<text x="{LEFT_MARGIN - 8}" y="{y + 13}" text-anchor="end">{label}</text>'
        )
        elements.append(
            f'<rect x="{LEFT_MARGIN}" y="{y}" width="{width}" height="17" fill="#2f6fb5"/>'
        )
        elements.append(f'<text x="{LEFT_MARGIN + width + 6}" y="{y + 13}">{ratio} {peer}</text>')
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="720" height="{bottom + 26}" '
            'font-family="sans-serif" font-size="13" fill="#1f2328">',
            '<rect width="100%" height="100%" fill="white"/>',
            '<text x="12" y="20" font-weight="bold">Speedup on 2 cores (log scale)</text>',
            *elements,
            "</svg>\n",
        ]
    )


if __name__ == "__main__":
    (DOCS_DIRECTORY / "speed.svg").write_text(render_chart())
