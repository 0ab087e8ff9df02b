"""Stonefish scenes, meshes, clearance queries and robots."""
