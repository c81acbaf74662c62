"""Map layers in several files: a layer for each class, shapefiles, world files."""

import pytest
import shapely
from rasterio.crs import CRS

import skytile
from labels.folder import Folder, cases
from support.flights import picture, put, source_rows
from support.scenes import GEOREFERENCE, HEIGHT, WIDTH, geojson, gis, on_map, ring, scene

CAR, TREE = ("car", 10, 20, 40, 60), ("tree", 100, 20, 140, 60)
WORLD = b"0.5\n0\n0\n-0.5\n733600.25\n3725099.75\n"


def layer(box, name=None):
    return geojson([(name, on_map(ring(*box[1:])))])


def shapes(box):
    return [shapely.Polygon(on_map(ring(*box[1:])))], None


@cases(
    "files",
    {
        "named by their files": lambda: {"car.geojson": layer(CAR), "tree.geojson": layer(TREE)},
        "with classes": lambda: {"1.geojson": layer(CAR, "car"), "2.geojson": layer(TREE, "tree")},
        "shapefiles": lambda: gis("car.shp", {"car": shapes(CAR)}) | {"tree.geojson": layer(TREE)},
        "in one geopackage": lambda: gis(
            "site.gpkg", {"car": shapes(CAR), "aoi": shapes(CAR), "tree": shapes(TREE)}
        ),
    },
)
def test_a_layer_for_each_class(files):
    folder = Folder(files(), ["a.tif"])
    assert folder.boxes() == [CAR, TREE]
    assert folder.labels().objects.id.tolist() == [0, 1]


@cases(
    "files",
    {
        "by name": {"trees.geojson": layer(CAR), "old_trees.geojson": layer(TREE)},
        "by class": {"may.geojson": layer(CAR, "car"), "june.geojson": layer(TREE, "car")},
    },
)
def test_layers_that_may_be_versions_are_not_joined(files):
    assert "different objects" in Folder(files, ["a.tif"]).message()


@cases(
    ("change", "cause"),
    {
        "no table": (lambda files: files.pop("cars.dbf"), "no .dbf"),
        "cut short": (
            lambda files: files.update({"cars.shp": files["cars.shp"][:300]}),
            "cut short",
        ),
        "a table cut short": (
            lambda files: files.update({"cars.dbf": files["cars.dbf"][:200]}),
            "cut short",
        ),
        "no table at all": (lambda files: files.update({"cars.dbf": b""}), "cut short"),
    },
)
def test_an_incomplete_shapefile(change, cause):
    image, files = scene("shapefile")
    change(files)
    assert cause in Folder(files, [image]).message()


@pytest.mark.parametrize("apart", [False, True])
def test_a_world_file_places_a_layer_and_each_part_counts_as_a_change(tmp_path, apart):
    source, dest = tmp_path / "in", tmp_path / "out"
    labels = tmp_path / "layers" if apart else source
    put(source, {"a.JPG": picture(0, (WIDTH, HEIGHT)), "a.jgw": WORLD})
    put(labels, gis("cars.shp", {"cars": (shapes(CAR)[0], ["car"])}))

    def boxes(**settings):
        skytile.tile(source, dest, split="train=1", allow_shrink=True, **settings)
        data = skytile.open(dest)
        [objects] = map(data.objects_of, data.records())
        return [(data.classes[objects.category[0]], *objects.xyxy[0])]

    assert boxes(labels=str(labels / "cars.shp") if apart else None) == [CAR]
    put(source, {"a.jgw": WORLD.replace(b"733600", b"733601")})
    assert boxes() == [("car", 8, 20, 38, 60)]
    put(labels, {"cars.dbf": gis("cars.shp", {"cars": (shapes(CAR)[0], ["bus"])})["cars.dbf"]})
    assert boxes() == [("bus", 8, 20, 38, 60)]


def test_a_world_files_crs_and_faults(tmp_path):
    _, files = scene("geojson in degrees")
    crs = CRS.from_string(GEOREFERENCE.crs).to_wkt().encode()
    sidecars = {
        "prj": {"a.pgw": WORLD, "a.prj": crs},
        "aux": {"a.wld": WORLD, "a.png.aux.xml": b"<PAMDataset><SRS>%s</SRS></PAMDataset>" % crs},
        "no crs": {"a.pgw": WORLD},
        "commas": {"a.pgw": WORLD.replace(b".", b",")},
    }
    for name, own in sidecars.items():
        put(tmp_path / "in" / name, files | own | {"a.png": picture(name, (WIDTH, HEIGHT), "PNG")})
    skytile.tile(tmp_path / "in", tmp_path / "out", split="train=1")
    rows = source_rows(tmp_path / "out")
    assert rows["prj/a.png"]["objects"] == rows["aux/a.png"]["objects"] == 5
    assert "no feature lies on the image" in rows["no crs/a.png"]["reason"]
    assert "commas/a.pgw: is not a world file" in rows["commas/a.png"]["reason"]
