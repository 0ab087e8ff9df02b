"""Visibility, light and labels for one instant."""
