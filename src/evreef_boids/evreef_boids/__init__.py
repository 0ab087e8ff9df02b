"""Schools of fish: boids in a map of the water, behind leaders that plan their paths."""
