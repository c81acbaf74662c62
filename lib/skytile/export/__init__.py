"""Folders that other trainers read. Tiles are copied, never re-encoded."""

from skytile.export.copying import Exported, export

__all__ = ["Exported", "export"]
