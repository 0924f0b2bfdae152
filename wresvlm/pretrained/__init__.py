"""Frozen models behind small interfaces."""
