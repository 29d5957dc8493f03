"""Ratios, each measured beside its peer or baseline in one run. `python -m benchmarks` runs them all."""
