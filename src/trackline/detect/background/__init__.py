"""Background subtraction: the foreground blobs in the frames of a fixed camera."""
