"""Detectors that run a neural network."""
