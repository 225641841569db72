"""The command line. Each command is a thin function that calls the library."""
