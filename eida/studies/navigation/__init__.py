"""The comparison of navigators."""
