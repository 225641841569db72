"""From an input to tracks: one sequence, many files, or a live stream."""
