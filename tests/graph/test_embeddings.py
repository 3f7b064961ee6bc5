import json
import os
import subprocess
import sys
from pathlib import Path


def test_embeddings_from_walk_stream_reach_published_accuracy(samples):
    example = Path(__file__).parents[2] / "examples" / "embed_graphs.py"
    command_line = [sys.executable, example, samples / "graphs"]
    # Spinning BLAS threads dominate the run time on a loaded machine.
    env = {**os.environ, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    process = subprocess.run(command_line, capture_output=True, check=True, env=env)
    scores = json.loads(process.stdout)
    assert scores["cora"] > 0.672 - 0.025 and scores["acm"] > 0.80 - 0.02, scores
