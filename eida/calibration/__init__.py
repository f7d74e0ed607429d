"""Find out how an unknown velocity interface behaves, with as little motion as possible."""
