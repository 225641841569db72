"""Runs one job per input file, on every core or on a cluster."""
