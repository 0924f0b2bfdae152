"""The cases of scripts/benchmark.py. Each is a function from a Bench to its figures, `speedup` among them."""
