"""Copies and pieces of a picture, as other programs would make them. Pillow does the work."""

import io

import cv2
import numpy as np
from PIL import Image, ImageCms, ImageEnhance


def jpeg(picture, quality):
    picture.save(file := io.BytesIO(), "JPEG", quality=quality)
    return Image.open(file)


def halved(picture, random):
    return picture.resize((picture.width // 2, picture.height // 2), random.choice(list(Image.Resampling)[1:]))


def cropped(picture, random):
    spare = np.array(picture.size) // 10
    corner = (spare * random.choice([0, 0.5, 1, random.random()], 2)).astype(int)
    return picture.crop(np.r_[corner, corner + picture.size - spare].tolist())


def in_lab(picture, random):
    return ImageCms.profileToProfile(
        picture.convert("RGB"), ImageCms.createProfile("sRGB"), ImageCms.createProfile("LAB"), outputMode="LAB"
    )


EDITS = {
    "half size": halved,
    "JPEG 50": lambda picture, random: jpeg(picture, 50),
    "turned": lambda picture, random: picture.rotate(90 * random.integers(1, 4), expand=True),
    "mirrored": lambda picture, random: picture.transpose(random.integers(2)),
    "brighter": lambda picture, random: ImageEnhance.Brightness(picture).enhance(1.3),
    "grey": lambda picture, random: picture.convert("L"),
    "cropped": cropped,
    "CMYK": lambda picture, random: picture.convert("CMYK"),
    "Lab": in_lab,
}


def three_edits(picture, random):
    """Any three edits, apart from the changes of colour space."""
    for name in random.choice(list(EDITS)[:-2], 3, replace=False):
        picture = EDITS[name](picture, random)
    return picture


def save_copy(picture, stem, random):
    """Half of the copies are saved as JPEG, on top of their edit."""
    if picture.format == "JPEG":
        (path := stem.with_suffix(".jpg")).write_bytes(picture.fp.getvalue())
    elif picture.mode == "LAB":
        picture.save(path := stem.with_suffix(".tif"))
    else:
        suffix = ".jpg" if picture.mode == "CMYK" or random.random() < 0.5 else ".png"
        picture.save(path := stem.with_suffix(suffix), quality=int(random.integers(75, 96)))
    return path


def piece_of(image, random, side=128):
    """A square from anywhere in the image, and its centre.

    The square is rotated by any angle, scaled from half to twice its size, and saved as JPEG of quality 70.
    """
    angle, zoom = random.uniform(0, 2 * np.pi), 2 ** random.uniform(-1, 1)
    cosine, sine = np.cos(angle), np.sin(angle)
    reach = np.minimum(side / 2 * (abs(cosine) + abs(sine)), np.array(image.shape[1::-1]) / 2)
    centre = random.uniform(reach, np.array(image.shape[1::-1]) - reach)
    turn = np.array([[cosine, -sine], [sine, cosine]])
    matrix = np.c_[turn, centre - 0.5 - turn.sum(axis=1) * (side - 1) / 2]
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    cut = Image.fromarray(cv2.warpAffine(image, matrix, (side, side), flags=flags, borderMode=cv2.BORDER_REFLECT))
    return np.asarray(jpeg(cut.resize((round(side * zoom),) * 2), 70)), centre
