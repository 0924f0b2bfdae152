"""Scores for restored images."""
