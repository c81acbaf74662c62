"""probe: read headers and labels, and settle duplicates and classes."""
