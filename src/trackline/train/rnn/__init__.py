"""Trains the networks of the `rnn` preset on simulated trajectories."""
