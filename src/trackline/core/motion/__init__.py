"""Motion models: see `trackline.core.parts.Motion`."""
