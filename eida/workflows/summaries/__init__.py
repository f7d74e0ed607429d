"""The result values of the commands, as they are stored in `summary.json`."""
