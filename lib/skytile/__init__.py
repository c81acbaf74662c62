"""Training tiles from drone flights."""
