"""Choosing background among the windows of one mosaic at `--tile 256`.

usage: background.py [SIDE_PX...]
"""

import sys
from functools import partial

from harness import header, row, seconds_of

from skytile.geometry.windows import grid
from skytile.pipeline.plan.background import choose_background
from skytile.recipe import recipe_from

if __name__ == "__main__":
    header("Side, px", "Windows", "A tenth chosen, s", "All chosen, s")
    for side in map(int, sys.argv[1:] or (25_000, 50_000, 100_000)):
        windows = grid((side, side), recipe_from({"tile": 256}))
        budgets = (len(windows) // 10, len(windows))
        chosen = (choose_background([windows], [0], budget) for budget in budgets)
        row(f"{side:,}", f"{len(windows):,}", *(seconds_of(partial(list, each)) for each in chosen))
