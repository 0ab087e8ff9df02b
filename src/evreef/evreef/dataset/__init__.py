"""Whole datasets from a recipe."""
