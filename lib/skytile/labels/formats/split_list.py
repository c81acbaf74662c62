"""Lists of images, one to a line: Darknet's train.txt, VOC's ImageSets and those of data.yaml."""

from skytile.labels import paths
from skytile.labels.label_file import LabelFile
from skytile.labels.records import Format, ParsedFile
from skytile.labels.sniffing import starts_with_box
from skytile.sources.suffixes import is_image


def read(file: LabelFile) -> ParsedFile | None:
    if file.own or paths.is_class_list(file.path) or starts_with_box(file):
        return None
    if not (paths.split_of_file(file.path, plain=True) or is_image(file.first_row)):
        return None
    return ParsedFile(file.path, members=list(file.rows.values()))


FORMAT = Format((".txt",), read, last_resort=True)
