"""Tracklets, the unbroken parts of tracks: their table, line fits, candidate search, linking, interpolation, smoothing.

The offline pass, the known-count solver and the anonymiser all link tracklets with these parts and a cost of their own.
"""
