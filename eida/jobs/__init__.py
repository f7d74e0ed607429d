"""Resumable jobs, their executors, and worker processes."""
