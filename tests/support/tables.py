"""Rows of a sources manifest, for tests that need no files behind them."""

import pyarrow as pa

from skytile.dataset.source_rows import SOURCES, header_columns, label_columns, zones_column
from skytile.pipeline.table import TABLE, table_from


def table_of(sources):
    tallies = [
        [(split, *pair) for split, counts in each.tally.items() for pair in counts.items()]
        for each in sources
    ]
    same = (
        "flight",
        "size",
        "stamp",
        "version",
        "head_checksum",
        "footprint",
        "status",
        "reason",
        "parts",
    )
    columns = {name: [getattr(each, name) for each in sources] for name in same} | {
        "source": [each.path for each in sources],
        "split": [each.split for each in sources],
        "drawn_split": [each.split for each in sources],
        "zones": zones_column(each.zones for each in sources),
        "tally": tallies,
        "objects": [sum(row[2] for row in rows) for rows in tallies],
        "lost": [sum(each.lost.values()) for each in sources],
        "lost_by_reason": [each.lost for each in sources],
        **header_columns([each.header for each in sources]),
        **label_columns([each.labels for each in sources]),
    }
    return table_from(pa.table(columns, pa.schema(map(TABLE.field, columns))), SOURCES)
