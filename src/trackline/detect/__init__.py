"""Detectors: callables from an upright BGR image to (N, 6) rows of x1, y1, x2, y2, score, class."""
