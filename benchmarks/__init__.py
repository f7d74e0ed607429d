"""Benchmarks of eida against other libraries. Run them on an otherwise idle machine."""
