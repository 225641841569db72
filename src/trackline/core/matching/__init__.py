"""Ways to score candidate pairs: see `trackline.core.interfaces.Matcher`."""
