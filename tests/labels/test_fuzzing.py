"""Whatever is done to a label file, the outcome is clean labels or a message."""

import random
import re

import pytest

from labels.folder import Folder
from skytile.core.errors import BadFileError
from support.scenes import HEIGHT, POINT_SCENES, SCENES, WIDTH, scene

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


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SCENES | POINT_SCENES)
def test_a_damaged_file_gives_labels_or_a_message(name):
    image, files = scene(name)
    chance = random.Random(name)
    messages = []
    for _ in range(ROUNDS // 5 if name.startswith(("shapefile", "geopackage")) else ROUNDS):
        path = chance.choice(list(files))
        folder = Folder({**files, path: mutated(files[path], chance)}, [image])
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
