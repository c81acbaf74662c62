"""A folder of files in memory, read as the pipeline reads one."""

import pickle

import pytest

from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.labels import LabelFile, LabelIndex, Pairing, ReadOptions, is_label_file, read_shared
from skytile.recipe import Recipe
from skytile.sources.header import Header
from skytile.sources.suffixes import is_video
from support.scenes import GEOREFERENCE, HEIGHT, WIDTH, as_bytes

FRAME = Header("jpeg", WIDTH, HEIGHT)
RASTER = Header("tiff", WIDTH, HEIGHT, georeference=GEOREFERENCE)
ROW = "0 .75 .25 .0625 .1\n"
ROW_BOX = (828, 128, 900, 192)


class Folder:
    def __init__(self, files, images=("a.jpg",), *, hint=None, named=False, **settings):
        self.files = {path: as_bytes(data) for path, data in files.items()}
        self.images = sorted(each for each in images if not is_video(each))
        videos = sorted(filter(is_video, images))
        self.options = ReadOptions.of(Recipe(label_format=hint, **settings))
        self.pairing = Pairing(
            self.images,
            sorted(filter(is_label_file, files)),
            named,
            videos,
            self.options.names_images,
        )
        read = {path: read_shared(self.file(path)) for path in self.pairing.shared}
        self.label_index = LabelIndex(
            self.pairing, {p: s for p, s in read.items() if s}, self.options
        )

    def file(self, path):
        def sidecar(suffix):
            part = path.rpartition(".")[0] + suffix
            return self.file(part) if part in self.files else None

        return LabelFile(path, self.blob(path), self.options, sidecar=sidecar)

    def blob(self, path):
        return MemoryBlob(self.files[path])

    def finding(self, image=None, header=None, flight_evidence=None):
        image = image or self.images[0]
        request = pickle.loads(pickle.dumps(self.label_index.request(image, flight_evidence)))
        header = header or (RASTER if image.endswith(".tif") else FRAME)
        return request.resolve(header, self.blob)

    def labels(self, image=None, header=None):
        finding = self.finding(image, header)
        if finding.problem:
            raise BadFileError(finding.problem)
        return finding.labels

    def boxes(self, image=None, header=None):
        """Each object's class and corners, or None if the image is unlabelled."""
        if (labels := self.labels(image, header)) is None:
            return None
        names = [*labels.names, None]
        rows = zip(labels.objects.category, labels.objects.xyxy.round(3).tolist(), strict=True)
        return [(names[category], *box) for category, box in rows]

    def message(self, image=None, header=None):
        with pytest.raises(BadFileError) as caught:
            self.labels(image, header)
        return str(caught.value)

    def splits(self):
        return {image: self.label_index.request(image).given_split for image in self.images}


def cases(names, table):
    return pytest.mark.parametrize(names, table.values(), ids=table.keys())
