"""Improves finished tracks by looking at the whole sequence."""
