"""Global motion compensation (GMC): how the camera moved between frames."""
