"""How much a label file may hold. docs/labels.md states each of these."""

MAX_FILE_BYTES = 2**30
MAX_TEXT_BYTES = 64 * 2**20  # .txt and .xml, whose parsers take 20 times a file's size in memory
MAX_YAML_BYTES = 2**19
MAX_OBJECTS = 1_000_000  # in one source
MAX_TABLE_ROWS = 5_000_000
MAX_CLASSES = 100_000
MAX_MASK_RUNS = 50_000  # a longer RLE mask gives a box with no outline
FARTHEST_PX = 1e12
