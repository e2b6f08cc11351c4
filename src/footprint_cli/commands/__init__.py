"""One file a command. These functions are the Python API."""
