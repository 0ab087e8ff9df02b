"""One module for each `evreef` command, holding a click command named `command`."""
