import skytile
from skytile.export.shapes import labelled_kinds
from support.flights import picture, put


def test_a_shape_of_four_points_is_counted_once(tmp_path):
    rows = b"0 .5 .5 .1 .1\n0 .2 .2 .1 .1\n0 .7 .7 .8 .7 .8 .8 .7 .8\n"
    put(tmp_path / "in", {"a.jpg": picture(0), "a.txt": rows})
    skytile.tile(tmp_path / "in", tmp_path / "out")
    assert labelled_kinds(skytile.open(tmp_path / "out")) == {"polygons": 1, "boxes": 2}
