"""Builds, runs and reports the benchmarks. `scripts/bench` is the way in."""
