"""One function for each command: settings in, a result out. These are the Python API."""
