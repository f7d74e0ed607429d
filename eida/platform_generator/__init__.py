"""Generate a platform file from logs, live topics and prompts."""
