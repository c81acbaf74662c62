import codecs

import pytest

from labels.folder import Folder
from support.scenes import BINARY, BOXES, SCENES, scene

SAVED = {
    "clean": lambda data: data,
    "bom": lambda data: codecs.BOM_UTF8 + data,
    "crlf": lambda data: data.replace(b"\n", b"\r\n"),
    "blank lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"),
    "no last newline": bytes.rstrip,
}


@pytest.mark.parametrize("name", SCENES)
def test_every_format_gives_the_same_objects_however_it_is_saved(name):
    image, files = scene(name)
    for save in SAVED.values():
        saved = {p: data if p.endswith(BINARY) else save(data) for p, data in files.items()}
        folder = Folder(saved, [image])
        assert folder.boxes() == BOXES
        assert folder.labels().objects.id.tolist() == list(range(len(BOXES)))
        assert folder.pairing.orphans == []
        assert folder.splits() == {image: None}


@pytest.mark.parametrize("name", SCENES)
@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le"])
def test_another_encoding_is_read_or_named(name, encoding):
    image, files = scene(name)
    saved = {p: d if p.endswith(BINARY) else d.decode().encode(encoding) for p, d in files.items()}
    folder = Folder(saved, [image])
    if name.startswith(("voc", "cvat", "parquet", "shapefile", "geopackage")):
        assert folder.boxes() == BOXES
    else:
        assert "save it as UTF-8" in folder.message()


def test_formats_mix_across_flights():
    images, files = [], {}
    for name in SCENES:
        image, own = scene(name)
        images.append(f"{name}/{image}")
        files |= {f"{name}/{path}": data for path, data in own.items()}
    folder = Folder(files, [*images, "new/a.jpg"])
    assert [folder.boxes(image) for image in images] == [BOXES] * len(SCENES)
    assert folder.boxes("new/a.jpg") is None


@pytest.mark.parametrize("name", SCENES)
def test_labels_may_be_in_a_place_of_their_own(name):
    image, files = scene(name)
    # One scene's table says that its image is in a folder `x`.
    assert Folder(files, [f"x/{image}"], named=True).boxes() == BOXES
