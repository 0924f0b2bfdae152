"""Image files, pairing, sampling and synthetic weather."""
