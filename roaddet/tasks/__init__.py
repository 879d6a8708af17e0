"""What differs between detection and classification."""
