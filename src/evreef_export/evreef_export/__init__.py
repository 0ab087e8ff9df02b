"""Bags, recordings and public datasets to sequences."""
