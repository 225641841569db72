"""Ways to score candidate pairs: see `trackline.core.parts.Matcher`."""
