"""The demonstration: simulated insects with known truth, tracked and scored for real."""
