"""From a minute of probing to dynamics that a policy can train on."""
