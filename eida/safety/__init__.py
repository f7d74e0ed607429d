"""What keeps a robot from colliding: bounds on its response, obstacle memory and the collision monitor."""
