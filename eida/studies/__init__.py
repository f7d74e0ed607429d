"""Many trials or sessions run as resumable units, and their statistics."""
