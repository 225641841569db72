"""The online tracker: its settings, presets and saved state."""
