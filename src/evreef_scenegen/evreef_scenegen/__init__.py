"""Grows seabeds, corals and fish models, and places corals."""
