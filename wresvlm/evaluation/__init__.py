"""Scoring restored photos, and the tables and reports made from the scores."""
