"""Draw the README's four pictures from what Spirula says about the demo's photographs.

    python tools/draw_readme_pictures.py docs/pictures

Every label, figure, tint and box in them is Spirula's own output for the README's commands. Only the layout is ours.
"""

import json
import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps

import spirula
from spirula.demo import write_samples

type Color = tuple[int, int, int]

# Lengths are in the pixels of the finished picture, which the README shows at about half its size.
WIDTH, HEIGHT, MARGIN, CORNER = 760, 250, 14, 10
PANEL_HEIGHT, TEXT_SIZE = 178, 23
# Pillow does not smooth the edges of shapes, so everything is drawn larger and shrunk at the end.
ZOOM = 3
LARGEST_FILE = 58_000  # bytes

BACKGROUND, WHITE, GREY = (22, 27, 34), (240, 243, 246), (160, 170, 182)
GREEN, AMBER, RED = (110, 220, 160), (255, 196, 84), (255, 122, 135)


class Caption(NamedTuple):
    text: str
    color: Color = WHITE


def compose(panels: list[Image.Image], captions: list[Caption]) -> Image.Image:
    """Set the panels side by side, cropped to one size, and space the captions evenly below them."""
    picture = Image.new("RGB", (WIDTH * ZOOM, HEIGHT * ZOOM), BACKGROUND)
    step = (WIDTH - MARGIN) * ZOOM // len(panels)
    size = step - MARGIN * ZOOM, PANEL_HEIGHT * ZOOM
    rounded = Image.new("L", size)
    ImageDraw.Draw(rounded).rounded_rectangle((0, 0, *size), CORNER * ZOOM, 255)
    for number, panel in enumerate(panels):
        fitted = ImageOps.fit(panel.convert("RGB"), size, Image.Resampling.LANCZOS)
        picture.paste(fitted, (MARGIN * ZOOM + number * step, MARGIN * ZOOM), rounded)

    draw, font = ImageDraw.Draw(picture), ImageFont.load_default(TEXT_SIZE * ZOOM)
    middle = (MARGIN + PANEL_HEIGHT + HEIGHT) / 2
    for number, caption in enumerate(captions):
        centre = MARGIN / 2 + (number + 0.5) * (WIDTH - MARGIN) / len(captions)
        draw.text((centre * ZOOM, middle * ZOOM), caption.text, caption.color, font, anchor="mm", stroke_width=1)
    return picture.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)


def opened(path: Path | str) -> Image.Image:
    with Image.open(path) as picture:
        return picture.convert("RGBA")


def classify() -> Image.Image:
    """Three new textures with their labels and confidences, and a cup that belongs to no class."""
    paths = [f"new/{name}.png" for name in ("brick-turned-and-dim", "grass", "gravel", "coffee-cup")]
    captions = [
        Caption("unknown", AMBER) if each.unknown else Caption(f"{each.label} {each.confidence:.1%}")
        for each in spirula.train("samples").predict(paths)
    ]
    return compose([opened(path) for path in paths], captions)


def map_() -> Image.Image:
    """The map of the mosaic, with the strokes that it was learnt from on top, and each class's share."""
    found = spirula.train("mosaic.png", annotations="strokes").map("mosaic.png")
    painted, strokes = found.overlay(legend=False).convert("RGBA"), opened("strokes/mosaic.png")
    # A stroke has the colour of its class's tint, so it needs a white rim to stand out.
    painted.paste(WHITE, mask=strokes.getchannel("A").filter(ImageFilter.MaxFilter(5)))
    painted.alpha_composite(strokes)
    # The panel is flatter than the mosaic. Squeezing it keeps all the strokes in view, where a crop would cut them.
    panel = painted.resize(((WIDTH - 2 * MARGIN) * ZOOM, PANEL_HEIGHT * ZOOM), Image.Resampling.LANCZOS)
    return compose([panel], [Caption(f"{label} {share:.1%}") for label, share in found.shares.items()])


def inspect() -> Image.Image:
    """The heat maps that the command writes for the batch, with their verdicts."""
    spirula.train_inspector("good").save("wall.model")
    command = [sys.executable, "-m", "spirula", "inspect", "wall.model", "batch", "--heat", "heat.png", "--json"]
    results = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    captions = [Caption("defective", RED) if each["defective"] else Caption("good", GREEN) for each in results]
    return compose([opened(each["files"][0]) for each in results], captions)


def search() -> Image.Image:
    """The query and the first three hits."""
    with spirula.Index("spirula.index", details=True) as index:
        index.update("photos")
        hits = index.search("query.jpg", k=3)
    captions = [Caption("query", AMBER), *(Caption(hit.path.name) for hit in hits)]
    return compose([opened("query.jpg"), *(opened(hit.path) for hit in hits)], captions)


def save(picture: Image.Image, path: Path) -> None:
    """Write a JPEG of the best quality that fits in `LARGEST_FILE`."""
    for quality in range(92, 0, -2):
        picture.save(path, quality=quality, subsampling=0, optimize=True)
        if path.stat().st_size <= LARGEST_FILE:
            return


if __name__ == "__main__":
    output = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        write_samples(Path(scratch))
        for name, draw in {"classify": classify, "map": map_, "inspect": inspect, "search": search}.items():
            save(draw(), output / f"{name}.jpg")
