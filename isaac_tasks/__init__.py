"""Isaac Lab tasks for the B2 and the Go2, and the `Robot` that runs them in a worker process."""
