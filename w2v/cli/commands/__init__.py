"""One module per subcommand. Each defines `command`, whose docstring is its `--help` text."""
