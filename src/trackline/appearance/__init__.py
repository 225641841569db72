"""What pixels tell a tracker: how each object looks, and how the camera moved."""
