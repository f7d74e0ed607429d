"""Plan routes at the scale of a building, and give a navigator waypoints along them."""
