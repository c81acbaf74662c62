"""Folders that other trainers read. Tiles are copied, unless part of one must be blanked."""

from skytile.export.copying import Exported, export

__all__ = ["Exported", "export"]
