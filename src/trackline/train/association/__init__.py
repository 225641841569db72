"""Fits the default tracker's two networks to its own runs over real and simulated sequences."""
