"""A regular package, so that the `tests` package which sleap-io installs cannot hide this one."""
