"""The blob tracker: follows the foreground blobs of a fixed camera as ellipses."""
