"""Deciding which split each source, or each part of one, belongs to."""
