"""Crash-safe files: atomic writes, validated settings, weights and output directories."""
