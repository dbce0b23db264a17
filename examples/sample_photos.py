"""Write the sample files of docs/tutorial-photos.md into the current folder.

    python examples/sample_photos.py data/voc   # photos, after `tuner data fetch voc`
    python examples/sample_photos.py digits     # small images of digits, with no download

`labels.csv` names one tag for each image in `photos/`, and every 50th tag is wrong on purpose.
`checked.csv` names all the tags of each image in `checked/`. `new-photos/` has no labels.
"""

import argparse
import csv
import random
from itertools import islice
from pathlib import Path
from xml.etree import ElementTree

from PIL import Image

from trainables.data.benchmarks.digits import CLASSES, make_digits

NEW_IMAGES = 3
WRONG_EVERY = 50


def voc_images(folder):
    """Yield each photo's file name, the photo and its tags."""
    for file in sorted(folder.glob("VOCdevkit/VOC2012/Annotations/*.xml")):
        objects = ElementTree.parse(file).findall("object")
        tags = {each.findtext("name") for each in objects if each.findtext("difficult") != "1"}
        if tags:
            name = f"{file.stem}.jpg"
            with Image.open(file.parents[1] / "JPEGImages" / name) as photo:
                yield name, photo.copy(), sorted(tags)


def digit_images():
    """Yield the same for the built-in images of one to four handwritten digits."""
    split = make_digits().official_train
    for name, pixels, present in zip(split.ids, split.pictures, split.labels, strict=True):
        tags = [tag for tag, shown in zip(CLASSES, present, strict=True) if shown]
        yield f"{name.removeprefix('train-')}.png", Image.fromarray(pixels), tags


def keep_one_tag(images):
    """Do what a hurried labeller does: name one of the tags, and sometimes a wrong one."""
    generator = random.Random(0)
    classes = sorted({tag for _, _, tags in images for tag in tags})
    for number, (name, image, tags) in enumerate(images, start=1):
        absent = [tag for tag in classes if tag not in tags]
        yield name, image, [generator.choice(tags if number % WRONG_EVERY else absent)]


def write(images, folder, label_file=None):
    Path(folder).mkdir()
    for name, image, _ in images:
        image.save(Path(folder, name), quality=95)
    if label_file:
        rows = [(f"{folder}/{name}", ";".join(tags)) for name, _, tags in images]
        with Path(label_file).open("w", newline="") as file:
            csv.writer(file).writerows([("image", "tags"), *rows])
    print(f"{folder}/: {len(images)} images")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", help="the folder of PASCAL VOC 2012, or the word digits")
    parser.add_argument("--images", type=int, default=600, help="how many to label (default: 600)")
    options = parser.parse_args()
    for name in ("photos", "checked", "new-photos", "labels.csv", "checked.csv"):
        if Path(name).exists():
            parser.error(f"{name} exists already. Run this in a folder without it.")
    if options.images < 4:
        parser.error("--images must be at least 4.")

    source = digit_images() if options.source == "digits" else voc_images(Path(options.source))
    images = list(islice(source, NEW_IMAGES + options.images))
    if len(images) < NEW_IMAGES + options.images:
        parser.error(f"{options.source} has only {len(images)} labelled images.")
    new, labelled = images[:NEW_IMAGES], images[NEW_IMAGES:]
    cut = len(labelled) * 3 // 4
    write(list(keep_one_tag(labelled[:cut])), "photos", "labels.csv")
    write(labelled[cut:], "checked", "checked.csv")
    write(new, "new-photos")


if __name__ == "__main__":
    main()
