"""What every layer uses: options, registries, safe files and ranks."""
