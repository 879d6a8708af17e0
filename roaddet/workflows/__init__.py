"""One function per command, from settings to a result."""
