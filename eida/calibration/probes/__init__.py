"""Candidate probes, and the selectors that choose among them."""
