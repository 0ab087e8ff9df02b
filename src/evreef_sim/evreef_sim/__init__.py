"""Setpoints and fish poses in; events, images and labels out."""
