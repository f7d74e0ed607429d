"""Simulated pedestrians for evaluation: where they start, and the social-force model that moves them."""
