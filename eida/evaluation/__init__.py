"""Scoring navigators, and checking a model against a new log."""
