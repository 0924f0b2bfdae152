"""Losses that need no pretrained model."""
