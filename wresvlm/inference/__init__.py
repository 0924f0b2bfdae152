"""Restoring photos with a trained network."""
