"""Labels by frame number, and the video or the folder of frames that they are for."""

import pytest

from labels.folder import Folder, cases
from support.scenes import coco, cvat, cvat_box, cvat_image, cvat_video

BOX = (10, 20, 40, 60)
MOT = "31,1,10,20,30,40,1,1,1.0\n"
TRACK = [
    (
        "1",
        cvat_box("", *BOX, 'frame="30"').replace('label=""', "")
        + cvat_box("1", *BOX, 'frame="31" outside="1"'),
    )
]
OF_VIDEO = "<task><mode>interpolation</mode><source>v.mp4</source></task>"


def numbered(pattern, *numbers):
    return [pattern % number for number in numbers]


@cases(
    ("files", "settings"),
    {
        "mot counts from 1": ({"n/gt/gt.txt": MOT}, {}),
        "as a spreadsheet saves it": ({"n/v.txt": '"31";1;1e1;20;30;40;1;1;1.0;;\n;;;\n'}, {}),
        "with tabs": ({"n/v.txt": MOT.replace(",", "\t")}, {}),
        "named after the video": ({"n/v.txt": MOT}, {}),
        "in a folder of labels": ({"labels/v_gt.txt": MOT}, {}),
        "cvat counts from 0": ({"annotations.xml": cvat_video(TRACK)}, {}),
        "cvat for images": (
            {"n/v.xml": cvat(cvat_image(cvat_box("1", *BOX), "frame_000030"), OF_VIDEO)},
            {},
        ),
        "a frame by name": (
            {"c.json": coco([{"bbox": [10, 20, 30, 40]}], ["n/v.MP4#30"], ("1",))},
            {},
        ),
        "a column of frames": (
            {"n/v.csv": "30,10,20,40,60,1"},
            {"columns": "frame,xmin,ymin,xmax,ymax,class"},
        ),
        "and of videos": (
            {"t.csv": "file,n,x1,y1,x2,y2,label\nv.MP4,30,10,20,40,60,1"},
            {"columns": "frame=n"},
        ),
    },
)
def test_a_videos_frame(files, settings):
    folder = Folder(files, ["n/v.MP4", "s/w.MP4", "n/DJI_0031.JPG"], **settings)
    assert folder.label_index.labelled_frames("n/v.MP4") == {30}
    assert folder.label_index.labelled_frames("s/w.MP4") == set()
    assert folder.boxes("n/v.MP4#000030") == [("1", *BOX)]
    assert folder.boxes("n/v.MP4#000031") is None
    assert folder.boxes("n/DJI_0031.JPG") is None


@cases(
    ("files", "images"),
    {
        "numbered from 1": ({"gt/gt.txt": MOT}, numbered("img1/%06d.jpg", 1, 31, 32)),
        "numbered from 0": ({"gt/gt.txt": MOT}, numbered("img1/%06d.jpg", 0, 30, 31)),
        "uavdt's names": ({"GT/M01_gt.txt": MOT}, numbered("M01/img%06d.jpg", 1, 31, 32)),
        "cvat's frames": (
            {"annotations.xml": cvat_video(TRACK)},
            numbered("frame_%06d.PNG", 0, 30, 31),
        ),
    },
)
def test_a_folders_frame(files, images):
    folder = Folder(files, images)
    assert list(map(folder.boxes, images)) == [None, [("1", *BOX)], None]


def test_each_sequence_takes_its_own_file():
    files = {
        "annotations/s1.txt": "1,1,10,20,30,40,1,4,0,0",
        "annotations/s2.txt": "1,1,10,20,30,40,0,0,0,0",
    }
    folder = Folder(
        files | {"annotations/s3.txt": MOT}, numbered("sequences/s%d/0000001.jpg", 1, 2)
    )
    assert list(map(folder.boxes, folder.images)) == [[("car", *BOX)], [(None, *BOX)]]
    assert folder.pairing.orphans == ["annotations/s3.txt"]


@cases(
    ("files", "sources", "cause"),
    {
        "two videos": ({"gt.txt": MOT}, ["a.mp4", "b.mp4"], "could be for a.mp4 or b.mp4"),
        "another video": ({"t.xml": cvat_video(TRACK)}, ["w.mp4"], "for 'v.mp4'"),
        "one out": ({"t.xml": cvat_video(TRACK)}, numbered("frame_%d.jpg", 1, 30), "start at 1"),
        "tracks over stills": (
            {"t.xml": cvat_video(TRACK).replace("interpolation", "annotation")},
            ["v.mp4"],
            "CVAT for images",
        ),
        "other flags": ({"v.txt": "1,1,10,20,30,40,3,1,2"}, ["v.mp4"], "--columns frame,_,left"),
        "thousands": ({"v.txt": "1;1;1.100;20;30;40;1;1;1"}, ["v.mp4"], "may be thousands"),
        "a short row": ({"v.txt": MOT * 2 + "1,1,10,20"}, ["v.mp4"], "v.txt:3:"),
    },
)
def test_messages(files, sources, cause):
    [[notice]] = Folder(files, sources).label_index.notices.values()
    assert cause in notice.path + notice.reason
    assert notice.kind == "labels"


@pytest.mark.parametrize("rows", ["1,-1,10,20,30,40,0.9,-1,-1,-1"])
def test_a_detectors_output_is_no_label(rows):
    assert Folder({"v.txt": rows}, ["v.mp4"]).label_index.labelled_frames("v.mp4") == set()
