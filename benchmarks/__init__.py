"""Compares Shardmill with its peers in the same run. Run it with `scripts/bench`."""
