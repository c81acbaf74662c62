"""`--columns`, and the value that a refusal suggests."""

import shlex

import pytest

from labels.folder import ROW, ROW_BOX, Folder, cases
from skytile.core.errors import UsageError
from skytile.recipe import Recipe
from support.scenes import parquet

CAR = ("car", 10, 20, 40, 60)
OBJECT, POINT = ("object", *CAR[1:]), ("object", 84, 184, 116, 216)
CORNERS = "image,xmin,ymin,xmax,ymax,class"


@cases(
    ("files", "columns", "box"),
    {
        "no heading": ({"t.csv": "a.jpg,10,20,40,60,car"}, CORNERS, CAR),
        "a strange heading": (
            {"t.csv": "Survey 7\nb;l;o;r;u;k\na;10;20,0;40;60;car"},
            CORNERS,
            CAR,
        ),
        "spaces and tabs": ({"labels.txt": "a.jpg  10 20\t40 60 car \n"}, CORNERS, CAR),
        "a list under any name": ({"herd.txt": "a.jpg 10 20 40 60 car\n"}, CORNERS, CAR),
        "one to pass over": (
            {"t.tsv": "a\t7\t10\t20\t30\t40"},
            "image,_,left,top,width,height",
            OBJECT,
        ),
        "an image's own": (
            {"a.txt": "car 25 40 30 40"},
            "class,x_center,y_center,width,height",
            CAR,
        ),
        "its own points": ({"a.txt": "# x y\n100 200\n"}, "x,y", POINT),
        "its own table": ({"a.csv": "100.0,200.0\n"}, ["x", "y"], POINT),
        "fractions": (
            {"a.txt": ".75,.25,.0625,.1"},
            "x_center,y_center,width,height",
            ("object", *ROW_BOX),
        ),
        "by heading": ({"t.csv": "FILE,row,col\na,200,100"}, "image=FILE,x=col,y=row", POINT),
        "as a mapping": ({"t.csv": "image,Row,Col\na,200,100"}, {"x": "col", "y": "row"}, POINT),
        "a found size": ({"t.csv": "image,c,r,w,h\na,10,20,30,40"}, "left=c,top=r", OBJECT),
        "points beside a size": (
            {"t.csv": "image,x,y,width,height\na,100,200,9,9"},
            "x=x,y=y",
            POINT,
        ),
        "another class": (
            {"t.csv": "image,x1,y1,x2,y2,label,k\na,10,20,40,60,1,car"},
            "class=k",
            CAR,
        ),
        "what x and y are": (
            {"t.csv": "image,x,y,w,h\na,10,20,30,40"},
            "image,left,top,width,height",
            OBJECT,
        ),
        "parquet": ({"t.parquet": parquet(f=["a"], c=[100], r=[200])}, "image=f,x=c,y=r", POINT),
    },
)
def test_columns(files, columns, box):
    assert Folder(files, columns=columns).boxes() == [box]


@cases(
    ("files", "box"),
    {
        "class first": ({"a.txt": "3 10 20 40 60"}, ("3", *CAR[1:])),
        "a named class": ({"a.txt": "car,10,20,40,60"}, CAR),
        "sizes": ({"a.txt": "100 200 30 40 1"}, ("1", 100, 200, 130, 240)),
        "points": ({"a.txt": "100 200"}, POINT),
        "a list": ({"labels.txt": "a.jpg 10 20 40 60 car"}, CAR),
        "odd headings": ({"t.csv": "Bild Nr;l;o;r;u;Art\na.jpg;10;20;40;60;car"}, CAR),
    },
)
def test_the_suggestion_reads_the_file(files, box):
    suggested = shlex.split(Folder(files).message().partition("--columns")[2].partition(". ")[0])[0]
    assert Folder(files, columns=suggested).boxes() == [box]


def test_files_that_it_does_not_fit_are_read_as_ever():
    files = {
        "a.txt": "10 20 40 60 7",
        "b.txt": ROW,
        "t.csv": "image,xmin,ymin,xmax,ymax\nc.jpg,10,20,40,60",
        "flight_log.csv": "1,2,3,4,5",
    }
    folder = Folder(
        files, ["a.jpg", "b.jpg", "c.jpg", "d.jpg"], columns="xmin,ymin,xmax,ymax,class"
    )
    expected = [[("7", *CAR[1:])], [("0", *ROW_BOX)], [OBJECT], None]
    assert list(map(folder.boxes, folder.images)) == expected


def test_a_table_that_lacks_one_of_the_headings_is_named():
    folder = Folder({"t.csv": "F,col,line\na,1,2"}, columns="image=F,x=col,y=row")
    assert "'F,col,line'" in folder.message()


def test_a_file_that_is_yolo_too_is_asked_about():
    files, columns = {"a.txt": "0 .25 .25 .5 .5"}, "class,xmin,ymin,xmax,ymax"
    assert "--label-format yolo or table" in Folder(files, columns=columns).message()
    assert Folder(files, hint="table", columns=columns).boxes() == [("0", 288, 160, 576, 320)]
    assert Folder(files, hint="yolo", columns=columns).boxes() == [("0", 0, 0, 576, 320)]


@cases(
    ("text", "cause"),
    {
        "another count": ("a.jpg,10,20,40,60,car,1", "it has 7, and --columns names 6"),
        "a bad first row": ("a,10,x,40,60,car\na,10,20,40,60,car", "t.csv:1: 'x'"),
        "a long row": ("a,10,20,40,60,car\na,1,010,20,40,60,car", "t.csv:2: has 7 fields"),
    },
)
def test_messages(text, cause):
    assert cause in Folder({"t.csv": text}, columns=CORNERS).message()


@pytest.mark.parametrize(
    "columns", ["image,x", "x,y,x", "x,y,colour", "x=a,y", "image,class", "x=,y="]
)
def test_a_wrong_value_is_refused(columns):
    with pytest.raises(UsageError, match="--columns"):
        Recipe(columns=columns)


def test_a_box_among_several_columns_of_text_gets_advice():
    message = Folder({"animals.csv": "a.jpg;cow;67;862;19;29;checked\n"}).message()
    assert "--columns image,class,left,top,width,height,_" in message
