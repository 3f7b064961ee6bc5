import re
import runpy
import sys
from pathlib import Path


def test_halo_graph_example_reduces_training_loss(capsys, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["halo_graph.py"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples/halo_graph.py"))
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", capsys.readouterr().out)]
    assert losses[-1] < 0.9 * losses[0]
