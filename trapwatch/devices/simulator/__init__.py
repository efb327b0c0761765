"""A simulated trap and camera that know the true counts."""
