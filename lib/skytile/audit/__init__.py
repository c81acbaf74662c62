"""Measuring, from a dataset's own tiles, how much of val and test also shows in train."""

from skytile.audit.leaks import Audit, Pair, audit

__all__ = ["Audit", "Pair", "audit"]
