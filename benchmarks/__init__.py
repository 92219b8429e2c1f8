"""Side-by-side measurements. Run one with `python -m benchmarks.NAME`."""
