"""Motion models: see `trackline.core.interfaces.Motion`."""
