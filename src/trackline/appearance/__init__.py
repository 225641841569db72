"""Appearance embeddings for re-identification (ReID): one vector for each detection."""
