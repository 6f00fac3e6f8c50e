"""bench/chart.py, and its table of the peers' times."""

import json
import math
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
PEERS = "workload\tpeer\tmicroseconds\nconv/a\tA&B\t100\nconv/a\tC\t1000\nfps/b\tD\t5\n"
FIRST, SECOND = ({"workload": name, "us": 10, "checked": True, "device": "GPU"} for name in ("conv/a", "fps/b"))


def chart(folder: Path, *lines: dict[str, object]) -> subprocess.CompletedProcess[str]:
    (folder / "peers.tsv").write_text(PEERS)
    (folder / "run.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))
    command = [sys.executable, str(CHECKOUT / "bench/chart.py"), "run.jsonl", "--peers", "peers.tsv"]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


def test_bars_are_logarithms_of_the_lead_and_a_loss_points_left(tmp_path: Path) -> None:
    svg = ElementTree.fromstring(chart(tmp_path, FIRST, SECOND, {**FIRST, "workload": "conv/no-peer"}).stdout)
    tenfold, hundredfold, half = (float(bar.attrib["width"]) for bar in svg.findall("{*}rect"))
    assert (hundredfold, half) == pytest.approx((2 * tenfold, math.log10(2) * tenfold), abs=0.1)
    axis = float(svg.findall("{*}path[@opacity='1']")[1].attrib["d"][1:].split()[0])
    assert float(svg.findall("{*}rect")[2].attrib["x"]) + half == pytest.approx(axis, abs=0.1)
    assert {"A&B", "0.50\N{MULTIPLICATION SIGN}"} <= set(svg.itertext())


def test_a_peer_of_the_same_run_is_drawn_first(tmp_path: Path) -> None:
    peer = {"peer_workload": "model/m", "package": "other.pytorch", "us": 70}
    words = list(
        ElementTree.fromstring(chart(tmp_path, FIRST, SECOND, {**FIRST, "workload": "model/m"}, peer).stdout).itertext()
    )
    assert words.index("other") < words.index("7.0\N{MULTIPLICATION SIGN}") < words.index("A&B")


@pytest.mark.parametrize(
    ("rest", "message"),
    [
        ([], "0 lines for fps/b"),
        ([SECOND, SECOND], "2 lines for fps/b"),
        ([{**SECOND, "checked": False}], "fps/b gave a wrong result"),
        ([{**SECOND, "device": "other"}], "one device"),
        ([{**SECOND, "us": 0}], "fps/b takes 0"),
        ([{"workload": "fps/b"}], "lacks 'checked'"),
    ],
)
def test_only_a_whole_and_right_run_is_drawn(tmp_path: Path, rest: list[dict[str, object]], message: str) -> None:
    run = chart(tmp_path, FIRST, *rest)
    assert (run.returncode, run.stdout) == (1, "")
    assert message in run.stderr
