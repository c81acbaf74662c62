"""Suggests a `--columns` for rows that do not say what they are. The user has the last word."""

import shlex
from collections.abc import Sequence

from skytile.labels.label_file import LabelFile
from skytile.labels.tables.cells import is_number
from skytile.labels.tables.columns import roles_by_heading
from skytile.sources.suffixes import is_image

_MOST_COLUMNS = 24
_BOX_SIZE = ["left", "top", "width", "height"]


def advise_columns(file: LabelFile, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """`rows` are the first few below the headings, if there are any."""
    count = len(headings) or max(map(len, rows), default=0)
    columns = [
        [row[i].strip() for row in rows if i < len(row) and row[i].strip()]
        for i in range(min(count, _MOST_COLUMNS))
    ]
    roles = _roles(columns, roles_by_heading(headings[:_MOST_COLUMNS]), file.own)
    if headings:
        named = zip(roles, headings, strict=False)
        roles = [f"{role}={heading.strip()[:30]}" for role, heading in named if role != "_"]
    if not any(role.startswith(("x", "left")) for role in roles):
        roles = ["image", "xmin", "ymin", "xmax", "ymax", "class"]
    advice = f"say what its columns are, starting from --columns {shlex.quote(','.join(roles))}"
    if (given := len(file.options.columns.by_position)) not in (0, count):
        advice += f" (it has {count}, and --columns names {given})"
    return advice


def _roles(columns: list[list[str]], known: dict[int, str], is_own: bool) -> list[str]:
    roles = [known.get(index, "_") for index in range(len(columns))]
    numeric = [bool(cells) and all(map(is_number, cells)) for cells in columns]
    texts = [i for i, role in enumerate(roles) if role == "_" and columns[i] and not numeric[i]]
    if "image" not in roles and texts and not is_own:
        image = next((i for i in texts if is_image(columns[i][0])), texts[0])
        roles[image] = "image"
        texts.remove(image)
    if "class" not in roles and texts:
        roles[texts[0]] = "class"
    free = [index for index, role in enumerate(roles) if role == "_" and numeric[index]]
    values = {i: [float(cell.replace(",", ".")) for cell in columns[i]] for i in free}
    if "class" not in roles and len(free) in (3, 5):
        # A class is the smaller of the numbers at the two ends.
        index = min(
            free[0], free[-1], key=lambda i: (any(v % 1 for v in values[i]), max(values[i]))
        )
        roles[index] = "class"
        free.remove(index)
    if "width" in roles and "height" in roles:
        place = _BOX_SIZE[:2]
    elif len(free) < 4:
        place = ["x", "y"] if len(free) > 1 else []
    else:
        pairs = [
            *zip(values[free[0]], values[free[2]], strict=False),
            *zip(values[free[1]], values[free[3]], strict=False),
        ]
        place = ["xmin", "ymin", "xmax", "ymax"] if all(a < b for a, b in pairs) else _BOX_SIZE
    for index, role in zip(free, place, strict=False):
        roles[index] = role
    return roles
