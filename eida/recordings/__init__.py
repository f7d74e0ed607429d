"""Recordings of a robot's commands and motion, and the readers that build them from bags and tables."""
