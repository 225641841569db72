"""Track files, data set folders and video."""
