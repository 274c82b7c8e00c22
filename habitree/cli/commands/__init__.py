"""One module per subcommand. Each is named after its subcommand, and defines it as the Click object `command`."""
