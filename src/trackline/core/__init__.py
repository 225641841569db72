"""The tracking loop and its parts, as array kernels. Imports nothing else of trackline and does no I/O."""
