"""What is known of a source before its pixels are read."""
