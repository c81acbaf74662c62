"""Folders that trainers and annotation tools read."""

from skytile.export.choice import Choice
from skytile.export.copying import Exported, export

__all__ = ["Choice", "Exported", "export"]
