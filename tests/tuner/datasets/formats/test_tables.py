import csv
import gzip
import io
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from search_spaces.errors import UserError
from trainables.data.dataset import NO_COUNT
from tuner._datasets.formats.content import ReadOptions
from tuner._datasets.formats.reading import read_label_file

PETS = {"a.jpg": "cat,dog", "b.jpg": "dog", "c.jpg": "cat"}
WIDE = "image,cat,dog\na.jpg,1,1\nb.jpg,0,1\nc.jpg,1,0\n"
TAGS = "image,tags\na.jpg,cat dog\nb.jpg,dog\nc.jpg,cat\n"
LONG = "image,label\na.jpg,cat\nb.jpg,dog\na.jpg,dog\nc.jpg,cat\n"


@pytest.mark.parametrize("clean", [WIDE, TAGS, LONG], ids=["wide", "tags", "long"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text,
        lambda text: text.replace(",", ";"),
        lambda text: text.replace(",", "\t"),
        lambda text: text.replace(",", "|"),
        lambda text: text.replace(",", " , "),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\n\n,,\n"),
        lambda text: text.replace("\n", ",,\n"),
        lambda text: text.replace("image", "IMAGE"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
        lambda text: "Pets, March 2024\n\n" + text,
        lambda text: "Labels,,\nExported:,2024-03-01,\n" + text,
        lambda text: "sep=;\n" + text.replace(",", ";"),
        lambda text: text + text.partition("\n")[0],
        lambda text: text + "Total,2,2",
        lambda text: f"```csv\n{text}```",
    ],
)
def test_ways_of_saving_give_the_same_labels(read, labels_as_text, clean, save):
    assert labels_as_text(read(save(clean))) == PETS


@pytest.mark.parametrize(
    "text",
    [
        'image,tags\na.jpg,"cat, dog"\nb.jpg,dog\nc.jpg,cat',
        "image,tags\na.jpg,cat,dog\nb.jpg,dog\nc.jpg,cat",
        "image,tags\na.jpg,cat;dog;\nb.jpg,dog\nc.jpg,cat",
        "image;tags\na.jpg;cat,dog\nb.jpg;dog\nc.jpg;cat",
        "image,tags\na.jpg,cat|dog\nb.jpg,dog\nc.jpg,cat",
        "image,tags\na.jpg,\"['cat', 'dog']\"\nb.jpg,['dog']\nc.jpg,['cat']",
        "image,tags\na.jpg,\"['cat'\n 'dog']\"\nb.jpg,['dog']\nc.jpg,['cat']",
        "image,tags\na.jpg,\"('cat', 'dog')\"\nb.jpg,\"('dog',)\"\nc.jpg,{'cat'}",
        'image,tags\na.jpg,"[""cat"",""dog""]"\nb.jpg,"[""dog""]"\nc.jpg,"[""cat""]"',
        'image,tags\na.jpg,"[cat, dog]"\nb.jpg,[dog]\nc.jpg,[cat]',
        'choice,id,image\n"{""choices"":[""cat"",""dog""]}",1,a.jpg\ndog,2,b.jpg\ncat,3,c.jpg',
        ",image,tags\n0,a.jpg,cat dog\n1,b.jpg,dog\n2,c.jpg,cat",
        "Unnamed: 0,image,cat,dog\n0,a.jpg,1,1\n1,b.jpg,0,1\n2,c.jpg,1,0",
        ",cat,dog\na.jpg,1,1\nb.jpg,0,1\nc.jpg,1,0",
        "cat dog\na.jpg 1 1\nb.jpg 0  1\nc.jpg 1 0",
        "image,tag1,tag2,tag3\na.jpg,cat,dog,\nb.jpg,dog,,\nc.jpg,,cat",
        "a.jpg,cat dog\nb.jpg,dog\nc.jpg,cat",
        "a.jpg,cat,dog\nb.jpg,dog\nc.jpg,cat",
        "a.jpg,cat,dog\nb.jpg,dog,\nc.jpg,cat,",
        "a.jpg\tcat\na.jpg\tdog\nb.jpg\tdog\nc.jpg\tcat",
        "a.jpg,3,4,20,30,cat\na.jpg,5,6,21,31,dog\nb.jpg,7,8,22,32,dog\nc.jpg,2,9,23,33,cat",
        "Tiere;März\nBild;Art\na.jpg;cat,dog\nb.jpg;dog.\nc.jpg;cat\nb.jpg;dog",
        'image,tags\na.jpg,cat;dog\na.jpg,"dog, cat"\nb.jpg,dog\nc.jpg,cat',
        "image,sex,cat,dog\na.jpg,M,1,1\nb.jpg,F,0,1\nc.jpg,M,1,0",
        "image,tags,dark,wet,ok\na.jpg,cat dog,1,0,1\nb.jpg,dog,0,1,1\nc.jpg,cat,1,1,0",
        "Bild;Tiere\na.jpg;cat,dog\nb.jpg;dog\nc.jpg;cat",
        'image,cat,dog\na.jpg,yes,TRUE\nb.jpg,No,1.0\nc.jpg,"1,0",false',
        "image,cat,dog\na.jpg,x,X\nb.jpg,,x\nc.jpg,x",
        "image,tags\na.jpg,cat dog\nb.jpg,dog\nc.jpg,cat CAT",
        "image,class_id,class_name\na.jpg,0,cat\na.jpg,1,dog\nb.jpg,1,dog\nc.jpg,0,cat",
        "id,image,notes,cat,dog,age\n1,a.jpg,,1,1,30\n2,b.jpg,dark,0,1,41\n3,c.jpg,,1,0,7",
        "image,cat,dog,remarks\na.jpg,1,1,\nb.jpg,0,1,\nc.jpg,1,0,",
    ],
)
def test_each_table_layout_gives_the_same_labels(read, labels_as_text, text):
    assert labels_as_text(read(text)) == PETS


@pytest.mark.parametrize(
    ("first", "second", "minus_one", "expected"),
    [
        ("1,0", "0,1", None, ["cat", "dog"]),
        ("1,", ",1", None, ["cat", "dog"]),
        ("1,?", ",1", None, ["cat,?dog", "dog"]),
        ("1,0", ",1", None, ["cat,-dog", "?cat,dog"]),
        ("1,0", "NaN,?", None, ["cat,-dog", "?cat,?dog"]),
        ("1,-1", "-1,1", None, ["cat,-dog", "-cat,dog"]),
        ("1,-1", ",1", None, ["cat,-dog", "?cat,dog"]),
        ("1,-1", "0,1", "negative", ["cat,-dog", "?cat,dog"]),
        ("1,-1", "0,", "unknown", ["cat,?dog", "-cat,?dog"]),
    ],
)
def test_negative_and_unknown_values_are_told_apart(
    read, labels_as_text, first, second, minus_one, expected
):
    file = read(f"image,cat,dog\na,{first}\nb,{second}\n", minus_one=minus_one)
    assert list(labels_as_text(file).values()) == expected


def test_names_stay_text(read, labels_as_text):
    file = read("id,label\n007,NA\n7,None\nsub\\1e3,café\n".encode("cp1252"))
    assert labels_as_text(file) == {"007": "NA", "7": "None", "sub/1e3": "café"}
    assert read("id,NA,None\n007,1,0\n").classes == ("NA", "None")
    assert read("id,label\n1,кот\n".encode("cp1251"), encoding="cp1251").classes == ("кот",)


def test_a_cp1251_table_needs_no_flag(read):
    tags = 3 * ["змей,плот"] + 2 * ["лампа,змей"] + ["плот", "змей", "лампа"]
    rows = "".join(f"{number}.jpg;{cell}\r\n" for number, cell in enumerate(tags))
    file = read(f"снимок;метки\r\n{rows}".encode("cp1251"))
    positives = dict(zip(file.classes, file.marks.sum(axis=0), strict=True))
    assert positives == {"змей": 6, "лампа": 3, "плот": 4}
    assert "as cp1251" in file.warnings[0]


@pytest.mark.parametrize("heading", ["label", "labels", "thing"])
def test_a_name_of_two_words_is_one_class(read, heading):
    names = ("dog", "hot dog", "stop sign", "traffic light")
    rows = "".join(f"{n}.jpg,{name}\n" for n, name in enumerate(names * 3))
    assert read(f"image,{heading}\n{rows}").classes == names


def test_repeated_images_have_one_name_a_row(read, labels_as_text):
    file = read("image,labels\na,traffic light\na,traffic sign\nb,stop sign\n")
    assert labels_as_text(file) == {"a": "traffic light,traffic sign", "b": "stop sign"}


def test_ambiguous_tags_need_the_tag_separator_flag(read):
    text = "image,labels\na.jpg,sea lion\nb.jpg,owl\n"
    with pytest.raises(UserError, match=r"'sea lion' may be one class or several.*--tag-separator"):
        read(text)
    assert read(text, tag_separator="none").classes == ("owl", "sea lion")
    assert read(text, tag_separator="space").classes == ("lion", "owl", "sea")


def test_open_images_has_known_negatives_and_codes(read, write, labels_as_text):
    names = write("names.csv", "LabelName,DisplayName\n/m/1,Bat\n/m/2,Bat\n/m/3,Owl\n/m/4,Eel\n")
    text = "ImageID,Source,LabelName,Confidence\n0a,v,/m/1,1\n0a,v,/m/3,0\n0b,v,/m/2,1.0\n"
    assert labels_as_text(read(text, classes=names)) == {
        "0a": "Bat (/m/1),-Owl",
        "0b": "Bat (/m/2)",
    }


@pytest.mark.parametrize(
    "text",
    [
        "a.jpg,1,1\nb.jpg,0,1\nc.jpg,1,0",
        "Id,Target\na.jpg,1 0\nb.jpg,1\nc.jpg,0",
        'image,labels\na.jpg,"[1, 1]"\nb.jpg,"[0, 1]"\nc.jpg,"[1, 0]"',
    ],
)
def test_a_class_list_names_numbered_classes(read, write, labels_as_text, text):
    file = read(text, classes=write("names.txt", "cat\ndog\nowl\n"))
    assert (labels_as_text(file), file.classes) == (PETS, ("cat", "dog", "owl"))


def test_a_class_list_chooses_and_orders(read, write):
    file = read(TAGS, classes=write("names.txt", "owl\nDog\n"))
    assert file.classes == ("owl", "Dog")
    assert file.marks.toarray().tolist() == [[0, 1], [0, 1], [0, 0]]
    assert "'cat'" in file.warnings[0]


def test_splits_counts_and_other_columns(read):
    file = read("image,tags,Set,num_labels,by\na,cat,Training,3,me\nb,dog,valid,,me\nc,,TEST,0,me")
    assert file.splits.tolist() == ["train", "val", "test"]
    assert file.counts.tolist() == [3, NO_COUNT, 0]
    assert file.warnings[0].startswith("Ignored the columns 'by'")
    flagged = read("fname,labels,is_valid\na,train,True\nb,bus,False")
    assert (flagged.splits.tolist(), flagged.classes) == (["val", "train"], ("bus", "train"))


def test_a_count_of_objects_is_not_a_count_of_classes(read):
    file = read("image,label,count\na,cat,3\na,dog,1\n")
    assert file.counts is None
    assert "line 3" in file.warnings[0]


def test_flags_choose_the_columns(read, labels_as_text):
    text = "left,right,kind,mood\np,q,cat,calm\nr,s,dog,wild\n"
    with pytest.raises(UserError, match="--label-columns"):
        read(text)
    assert labels_as_text(read(text, id_column="Right", label_columns=("kind",))) == {
        "q": "cat",
        "s": "dog",
    }
    with pytest.raises(UserError, match="Did you mean 'kind'"):
        read(text, label_columns=("kinds",))


def test_the_largest_box_is_kept(read):
    file = read("filename,class,xmin,ymin,xmax,ymax\na,cat,0,0,2,3\na,cat,1,1,2,2\na,dog,0,0,1,4")
    assert file.box_areas.toarray().tolist() == [[6, 4]]


def test_parquet(tmp_path, labels_as_text):
    path = tmp_path / "labels.parquet"
    pd.DataFrame({"tags": [["sea lion", "NA"], [], None]}, index=["007", "b", "c"]).to_parquet(path)
    assert labels_as_text(read_label_file(path)) == {"007": "NA,sea lion", "b": "", "c": ""}
    frame = pd.DataFrame({"id": [5, 6], "cat": [1.0, np.nan], "dog": [False, True]}, index=[9, 3])
    frame.to_parquet(path)
    assert labels_as_text(read_label_file(path)) == {"5": "cat,-dog", "6": "?cat,dog"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image,cat,dog\na,1,0\nb,-1,1\n", "--minus-one"),
        (WIDE + "\nd.jpg,1,maybe\n", "line 6: column 'dog' holds 'maybe'"),
        (WIDE + "d.jpg,1", "line 5: fewer cells"),
        (WIDE + "d.jpg,1,0,1", "line 5: 4 cells under 3"),
        (WIDE + ",1,0", "line 5: no image"),
        (TAGS + 'd.jpg,"cat\ne.jpg,dog\n', "line 5: a quote is never closed"),
        ("image,tags\na,['cat']\nb,['do", "line 3: .* not a complete list"),
        ("image,tags,split\na,cat,train\nb,dog,later", "line 3: .* not train, val or test"),
        ("image,tags,split\na,cat,train\na,dog,test", "'a' in both train and test"),
        ("image,tags,count\na,cat,few", "line 2: .* not a count"),
        ("image,label,confidence\na,cat,0.7", "line 2: .*--label-columns"),
        ("image,cat,dog\na,0.2,0.9\nb,0.4,0.1", "not scores"),
        ("image,tags\n", "no rows"),
        ("image,tags\na,\n", "no labels"),
        ("a.jpg\nb.jpg\n", "no columns"),
        ("cat,dog\n1,0\n0,1\n1,1\n", "no column that names the images"),
        ("tags\ncat dog\ndog owl\n", "no columns"),
    ],
)
def test_a_bad_table_names_the_cause(read, text, message):
    with pytest.raises(UserError, match=f"labels.csv.*{message}"):
        read(text)


NAMES = st.sampled_from(["NA", "None", "traffic light", "café", "o'clock", "x", "train", "7", "猫"])
IMAGES = st.from_regex(r"[0-9]{1,3}|[a-c] ?[,;]?[a-c]\.jpg", fullmatch=True)


@given(
    labels=st.dictionaries(IMAGES, st.sets(NAMES, min_size=1), min_size=1, max_size=6),
    layout=st.sampled_from(["wide", "long", "bars", "python", "json", "numpy"]),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_any_table_reads_back(
    tmp_path_factory, labels_as_text, labels, layout, delimiter, encoding
):
    classes = sorted(set().union(*labels.values()))
    listings = {"bars": "|".join, "python": str, "json": json.dumps}
    listing = listings.get(layout, lambda tags: str(np.array(tags)))
    if layout == "wide":
        rows = [[image, *(int(c in tags) for c in classes)] for image, tags in labels.items()]
        rows = [["image", *classes], *rows]
    elif layout == "long":
        rows = [["image", "label"], *([i, tag] for i in labels for tag in sorted(labels[i]))]
    else:
        rows = [["image", "tags"], *([i, listing(sorted(labels[i]))] for i in labels)]
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(rows)
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    file = read_label_file(path, ReadOptions(tag_separator="|" if layout == "bars" else None))
    assert labels_as_text(file) == {image: ",".join(sorted(tags)) for image, tags in labels.items()}


@pytest.mark.parametrize(
    ("content", "layout"),
    [
        (LONG, "a row for each label"),
        (TAGS, "a column of tags, separated by spaces"),
        ("image,tags\na.jpg,cat\nb.jpg,dog\nc.jpg,cat\n", "a column of tags, one in each row"),
    ],
)
def test_the_layout_is_named(read, content, layout):
    assert read(content).format == f"CSV with {layout}"
