"""Posteriors over the velocity interface, from probes."""
