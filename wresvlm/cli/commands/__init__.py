"""One module per group of subcommands. Each has `add_commands`, and imports heavy libraries only when it runs."""
