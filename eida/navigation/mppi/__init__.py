"""Model predictive path integral control on any `Dynamics`."""
