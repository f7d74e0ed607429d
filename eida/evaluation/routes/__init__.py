"""Routes through a map: reading, sampling and planning them, and adding boxes to them."""
