"""Fitting dynamics models by gradient descent."""
