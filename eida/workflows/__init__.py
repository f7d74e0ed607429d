"""One module per command: options in, a result object out. `eida` exports their functions."""
