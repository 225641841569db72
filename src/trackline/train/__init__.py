"""Training and tuning. Tracking never needs any of it."""
