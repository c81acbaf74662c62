"""Cuts tiles out of JPEG files without turning them into pixels.

`layout` reads the header. `scan` finds every block in the Huffman stream, or `progressive` makes
one scan of several. `splice` copies a window's blocks into a new file. Where blocks must first be
turned or shifted, `recode` makes a new scan to splice from.
"""

from skytile.images.jpeg.cutter import coarse_luma, cut_jpeg

__all__ = ["coarse_luma", "cut_jpeg"]
