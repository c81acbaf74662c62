"""Whatever is done to a label file, the outcome is clean labels or a message."""

import random
import re

import numpy as np
import pytest

from labels.folder import Folder
from skytile.core.blob import MemoryBlob
from skytile.core.errors import BadFileError
from skytile.labels import LabelFile
from skytile.labels.world_files import read_world_file
from support.scenes import HEIGHT, POINT_SCENES, SCENES, WIDTH, brush, label_studio, region, scene

ROUNDS = 150
TOKENS = (
    *(b"", b"0", b"-1", b"1e308", b"-1e308", b"1e999", b"9" * 5000, b"9" * 30, b"nan", b"inf"),
    *(b"null", b"true", b"[]", b"{}", b"[[]]", b'""', b'"x"', b"[null]", b"[" * 2000, b'"\\ud800"'),
    *(b",", b";", b'"', b"\n", b"\r", b"\0", b"\xff", b"<", b"&", b"*a", b"#", "²".encode()),
)
PIECE = re.compile(rb'"[^"\n]*"|\[[^\[\]]*\]|\{[^{}]*\}|[\w.+-]+|.', re.DOTALL)
WORD = re.compile(rb"[\w.+-]+|.", re.DOTALL)


def mutated(data, chance):
    for _ in range(chance.randint(1, 3)):
        pieces = chance.choice([PIECE, WORD]).findall(data) or [b""]
        at = chance.choices(range(len(pieces)), [1 + 9 * (len(p) > 1) for p in pieces])[0]
        pieces[at] = chance.choice([*chance.sample(TOKENS, 4), *chance.choices(pieces, k=2)])
        data = b"".join(pieces[: at + 1] if chance.random() < 0.05 else pieces)
    return data


def _brush():
    mask = np.zeros((HEIGHT, WIDTH), int)
    mask[20:23, 10:12] = 1
    return {"p.json": label_studio([region("brush", "car", rle=brush(mask))]).encode()}


# Parsers that no scene reaches: the files, and the value of --columns.
OTHERS = {
    "by position": (
        lambda: {"t.csv": b"a.jpg,1,2,30,40,car\n" * 3},
        "image,xmin,ymin,xmax,ymax,class",
    ),
    "by heading": (lambda: {"t.csv": b"F;c;r\n" + b"a.jpg;10,5;20\n" * 3}, "image=F,x=c,y=r"),
    "own columns": (lambda: {"a.txt": b"1 2 30 40 7\n" * 3}, "left,top,width,height,class"),
    "unknown columns": (lambda: {"labels.csv": b"F,l,o,r,u,k\n" + b"a,1,2,30,40,7\n" * 3}, None),
    "brush": (_brush, None),
}


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SCENES | POINT_SCENES | OTHERS)
def test_a_damaged_file_gives_labels_or_a_message(name):
    write, columns = OTHERS.get(name, (None, None))
    image, files = ("a.jpg", write()) if write else scene(name)
    chance = random.Random(name)
    messages = []
    for _ in range(ROUNDS // 5 if name.startswith(("shapefile", "geopackage")) else ROUNDS):
        path = chance.choice(list(files))
        folder = Folder({**files, path: mutated(files[path], chance)}, [image], columns=columns)
        try:
            labels = folder.labels()
        except BadFileError as error:
            messages.append(str(error))
            continue
        if labels:
            xyxy, category = labels.objects.xyxy, labels.objects.category
            assert ((xyxy[:, :2] >= 0) & (xyxy[:, :2] < xyxy[:, 2:])).all()
            assert (xyxy[:, 2:] <= (WIDTH, HEIGHT)).all()
            assert ((category >= 0) | labels.objects.ignored).all()
            assert (category < len(labels.names)).all()
            if (marked := labels.objects[labels.objects.is_point]).points is not None:
                assert ((marked.points >= 0) & (marked.points < (WIDTH, HEIGHT))).all()
    assert messages
    assert all(message.startswith(tuple(files)) and len(message) < 500 for message in messages)


def test_a_damaged_world_file_gives_a_transform_or_a_message():
    chance, messages = random.Random(0), []
    for _ in range(ROUNDS):
        data = mutated(b"0.5\n0\n0\n-0.5\n733600.25\n3725099.75\n", chance)
        try:
            place = read_world_file(LabelFile("a.jgw", MemoryBlob(data)), None)
        except BadFileError as error:
            messages.append(str(error))
        else:
            assert np.isfinite(place.transform).all()
    assert messages
    assert all(message.startswith("a.jgw") for message in messages)
