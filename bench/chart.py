"""Draws the speed ratios of the benchmarks page's table."""

import re
from html import escape
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/internals/benchmarks.md"
CHART = PAGE.with_suffix(".svg")
SPEED_ROW = re.compile(
    r"^\| (.+?) \|.* rows/s \|.* rows/s \| ([\d.]+)x \| ([\d.]+)x or more \|", re.MULTILINE
)

LABEL_WIDTH, BAR_WIDTH, MARGIN, LINE = 430, 380, 56, 24


def bar(top: int, work: str, ratio: float, target: float, scale: float) -> str:
    colour = "#0b7285" if ratio >= target else "#c2701c"
    return (
        f'<text x="{LABEL_WIDTH - 8}" y="{top + 13}" text-anchor="end">{escape(work)}</text>'
        f'<rect x="{LABEL_WIDTH}" y="{top}" width="{ratio * scale:.0f}" height="17"'
        f' fill="{colour}"/>'
        f'<path d="M{LABEL_WIDTH + target * scale:.0f} {top - 2}v21" stroke="#222"'
        ' stroke-width="2"/>'
        f'<text x="{LABEL_WIDTH + max(ratio, target) * scale + 6:.0f}" y="{top + 13}">'
        f"{ratio:.2f}x</text>"
    )


def draw() -> None:
    rows = [(work, float(a), float(b)) for work, a, b in SPEED_ROW.findall(PAGE.read_text())]
    scale = BAR_WIDTH / max(max(ratio, target) for _, ratio, target in rows)
    width, height = LABEL_WIDTH + BAR_WIDTH + MARGIN, LINE * (len(rows) + 2)
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}"'
        ' font-family="sans-serif" font-size="12">',
        '<rect width="100%" height="100%" fill="white"/>',
        f'<text x="{LABEL_WIDTH}" y="20" font-weight="bold">'
        "Rows a second, as a multiple of the peer's. A tick is the target.</text>",
        *(bar(LINE * line + 12, *row, scale) for line, row in enumerate(rows, 1)),
        "</svg>\n",
    ]
    CHART.write_text("\n".join(parts))
