"""Arguments, help and exit statuses."""
