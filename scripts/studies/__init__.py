"""The parts of scripts/study.py. Each is a function from a Study to its tables, in Markdown."""
