"""Moved to `trackline.tracklets.interpolate`."""

from trackline.tracklets.interpolate import fill_gaps as fill_gaps
