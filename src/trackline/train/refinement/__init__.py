"""Fits the networks of the offline pass."""
