"""Draws jit3d's lead over each peer, from the lines of a full benchmark run, and other peers' times in peers.tsv.

jit3d bench --data DIR >run.jsonl
python bench/models.py DIR --peer spconv.pytorch >>run.jsonl
python bench/chart.py run.jsonl >docs/lead.svg
"""

import argparse
import csv
import json
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from html import escape
from pathlib import Path

Leads = dict[str, dict[str, float]]  # a workload's peers, and how many times as long each takes

COLUMNS = (
    {"model": "Whole models in PyTorch", "conv": "Sparse convolution"},
    {"splat": "Gaussian splatting", "bev": "BEV pooling", "fps": "Farthest point sampling"},
)
# Middle tones on no background read on light and dark pages alike.
INK, COLOURS = "#767e88", ("#3987e5", "#d9772b", "#2ea36b", "#a371f7")
NAME_WIDTH, PLOT_WIDTH, COLUMN_WIDTH, TOP, HEADING, BAR, LEAST_ROW = 175, 240, 440, 48, 26, 10, 16


@dataclass(frozen=True)
class Axis:
    """Whole powers of ten, across one column's plot."""

    left: float
    least: int
    most: int

    def x(self, lead: float) -> float:
        return self.left + PLOT_WIDTH * (math.log10(lead) - self.least) / (self.most - self.least)


def positive(value: str | float, what: str) -> float:
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{what} takes {value} microseconds")
    return float(value)


def read_leads(run: Path, peers: Path) -> tuple[Leads, str]:
    """Also gives the device. Every peer's time is drawn, so that none can be left out by choice."""
    lines = [json.loads(line) for line in run.read_text().splitlines() if line.strip()]
    leads: Leads = {}
    devices = set()
    table = csv.DictReader(peers.read_text().splitlines(), delimiter="\t")
    rivals = [
        (line["peer_workload"], line["package"].partition(".")[0], line["us"])
        for line in lines
        if "peer_workload" in line
    ]
    for name, peer, microseconds in rivals + [(row["workload"], row["peer"], row["microseconds"]) for row in table]:
        ours = [line for line in lines if line.get("workload") == name]
        if not any(name.partition("/")[0] in column for column in COLUMNS):
            raise ValueError(f"{name} is of no known family")
        if len(ours) != 1:
            raise ValueError(f"{run} has {len(ours)} lines for {name}; expected one")
        if not ours[0]["checked"]:
            raise ValueError(f"{name} gave a wrong result")
        devices.add(ours[0]["device"])
        leads.setdefault(name, {})[peer] = positive(microseconds, peer) / positive(ours[0]["us"], name)
    if len(devices) != 1:
        raise ValueError(f"expected the times of one device, and found {sorted(devices)}")
    return leads, devices.pop()


def text(x: float, y: float, words: str, style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" {style}>{escape(words)}</text>'


def times(lead: float) -> str:
    return f"{lead:.{0 if lead >= 10 else 1 if lead >= 1 else 2}f}\N{MULTIPLICATION SIGN}"


def row_height(peers: dict[str, float]) -> int:
    return max(LEAST_ROW, BAR * len(peers) + 4)


def draw_family(title: str, leads: Leads, axis: Axis, top: float) -> Iterator[str]:
    names = dict.fromkeys(peer for peers in leads.values() for peer in peers)
    colours = {peer: COLOURS[i % len(COLOURS)] for i, peer in enumerate(names)}
    legend = "".join(f'<tspan dx="6" fill="{colour}">{escape(peer)}</tspan>' for peer, colour in colours.items())
    yield text(axis.left - 6, top + 19, title, 'text-anchor="end" font-weight="bold" font-size="12"')
    yield f'<text x="{axis.left}" y="{top + 19}" font-size="12">over{legend}</text>'
    y, bottom = top + HEADING, top + HEADING + sum(map(row_height, leads.values()))
    for power in range(axis.least, axis.most + 1):
        yield f'<path d="M{axis.x(10**power):.1f} {y}V{bottom}" stroke="{INK}" opacity="{0.25 if power else 1}"/>'
    for workload, peers in leads.items():
        middle = y + row_height(peers) / 2
        yield text(axis.left - 6, middle + 3.5, workload.partition("/")[2], 'text-anchor="end"')
        for i, (peer, lead) in enumerate(peers.items()):
            start, end = sorted((axis.x(1), axis.x(lead)))
            edge = middle + BAR * (i - len(peers) / 2) + 1
            yield (
                f'<rect x="{start:.1f}" y="{edge:.1f}" width="{end - start:.1f}" height="{BAR - 2}" '
                f'fill="{colours[peer]}"/>'
            )
            yield text(end + 3, edge + 7.5, times(lead), 'font-size="10"')
        y += row_height(peers)


def draw(leads: Leads, device: str) -> str:
    powers = [math.log10(lead) for peers in leads.values() for lead in peers.values()]
    least, most = min(0, math.floor(min(powers))), max(1, math.ceil(max(powers)))
    title = f"jit3d's speed-up over each peer ({device}, log scale)"
    parts = [text(8, 18, title, 'font-size="14" font-weight="bold"')]
    height = 0
    for index, families in enumerate(COLUMNS):
        axis, top = Axis(index * COLUMN_WIDTH + NAME_WIDTH, least, most), TOP - HEADING
        for family, name in families.items():
            if members := {workload: peers for workload, peers in leads.items() if workload.startswith(f"{family}/")}:
                parts += draw_family(name, members, axis, top)
                top += HEADING + sum(map(row_height, members.values()))
        for power in range(least, most + 1):
            label = f"{10**power:g}\N{MULTIPLICATION SIGN}"
            parts.append(text(axis.x(10**power), top + 13, label, 'text-anchor="middle"'))
        height = max(height, top + 20)
    width = len(COLUMNS) * COLUMN_WIDTH
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
        f'font-family="Helvetica, Arial, sans-serif" font-size="11" fill="{INK}" role="img">'
    )
    return "\n".join([opening, f"<title>{escape(title)}</title>", *parts, "</svg>\n"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("run", type=Path, help="what the benchmarks printed")
    parser.add_argument("--peers", type=Path, default=Path(__file__).with_name("peers.tsv"))
    arguments = parser.parse_args()
    try:
        sys.stdout.buffer.write(draw(*read_leads(arguments.run, arguments.peers)).encode())
    except KeyError as error:
        sys.exit(f"chart.py: a line lacks {error}")
    except (OSError, TypeError, ValueError) as error:
        sys.exit(f"chart.py: {error}")


if __name__ == "__main__":
    main()
