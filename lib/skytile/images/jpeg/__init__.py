"""Cuts tiles out of JPEG files without turning them into pixels.

`header` reads the tables. `scan` indexes every block of the Huffman stream, or `progressive` merges
several scans into one. `splice` copies a window's blocks into a new file. Where blocks must first
be rotated or shifted, `transcode` makes a new scan to splice from.
"""

from skytile.images.jpeg.cutter import cut_jpeg, dc_luma

__all__ = ["cut_jpeg", "dc_luma"]
