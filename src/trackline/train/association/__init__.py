"""Fits the default tracker's three networks to its own runs over real and simulated sequences."""
