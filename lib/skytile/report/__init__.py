"""One self-contained page about a snapshot."""

from skytile.report.page import Report, write_report

__all__ = ["Report", "write_report"]
