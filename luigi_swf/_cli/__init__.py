"""The `luigi-swf` command. Each command module has `add_commands(commands)`."""
