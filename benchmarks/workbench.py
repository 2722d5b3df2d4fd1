"""What a user of `spirula serve FOLDER` waits for, timed in Chromium or through the API. Give the sections' names.

`painting`: from the release of the mouse until the new map is drawn, for 20 strokes on a mosaic of a megapixel.
`slide`: a tiled TIFF of a gigapixel, with and without stored levels, in a window of 1,400 × 860. The frames are counted
while the view is dragged across tiles that have yet to be loaded and mapped.
`labelling`: from the 41st label to new proposals, by the quick classifier and then by the saved model.
"""

from measuring import USUAL_ENVIRONMENT, picture, row

# isort: split
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import cv2
import httpx
import numpy as np
import tifffile
from playwright.sync_api import sync_playwright

import spirula.demo

SLIDE = 32768
IS_SETTLED = "() => document.querySelector('.status')?.textContent === ''"
COUNT_FRAMES = """() => {
  window.times = [];
  const note = (now) => times.push(now) && requestAnimationFrame(note);
  requestAnimationFrame(note);
}"""


def textures(side):
    photos = (
        spirula.read_image(Path(spirula.demo.__file__).parent / "photos" / f"{name}.jpg")
        for name in spirula.demo.TEXTURES
    )
    return [np.pad(photo, [(0, side)] * 2, "symmetric")[:side, :side] for photo in photos]


def mosaic(side):
    y, x = np.indices((side, side))
    return np.choose(((x + 40 * np.sin(y / 80)) * 3 // side).astype(int), textures(side), mode="clip")


@contextmanager
def serving(folder):
    command = [sys.executable, "-m", "spirula", "serve", folder, "--no-details", "--port", "0"]
    with subprocess.Popen(
        command, cwd=folder.parent, env=USUAL_ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as server:
        try:
            with httpx.Client(base_url=server.stdout.readline().strip(), timeout=600, trust_env=False) as client:
                until(lambda: client.get("api/info").json()["workbench"]["ready"])
                yield client
        finally:
            server.kill()


@contextmanager
def browser_page():
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(
            viewport={"width": 1400, "height": 860}
        )
        page.set_default_timeout(600_000)
        yield page


def until(condition):
    while not condition():
        time.sleep(0.1)


def seconds(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def paint_three_classes(client, path, side):
    for number, name in enumerate(spirula.demo.TEXTURES):
        points = [[side * (2 * number + 1) / 6, y] for y in (100, 900)]
        client.post("api/paint/stroke", json={"path": path, "points": points, "radius": 8, "label": name})
    client.get("api/paint/map", params={"path": path}).raise_for_status()


def painting(folder):
    cv2.imwrite(folder / "a.png", mosaic(1024))
    times = []
    with serving(folder) as client, browser_page() as page:
        paint_three_classes(client, "a.png", 1024)
        page.goto(f"{client.base_url}#paint?path=a.png")
        area = page.locator(".viewer").bounding_box()
        for number in range(20):
            page.wait_for_timeout(1000)
            page.keyboard.press(str(number % 3 + 1))
            x, y = area["x"] + area["width"] / 2 + (number % 3 - 1) * 250 + 15, area["y"] + 40 + 33 * number
            page.mouse.move(x, y)
            page.mouse.down()
            page.mouse.move(x + 40, y + 10, steps=5)
            with page.expect_response("**/paint/map*"):
                started = time.perf_counter()
                page.mouse.up()
            page.wait_for_function(IS_SETTLED)
            times.append(1000 * (time.perf_counter() - started))
    row("stroke to map, median and slowest, ms", statistics.median(times), max(times))


def write_slide(path, levels):
    pattern = mosaic(1024)
    with tifffile.TiffWriter(path, bigtiff=True) as file:
        for level in range(levels):
            side, shrunken = (
                SLIDE >> 2 * level,
                cv2.resize(pattern, (1024 >> 2 * level,) * 2, interpolation=cv2.INTER_AREA),
            )
            block = np.tile(shrunken, (4**level, 4**level))
            tiles = (
                block[y % 1024 :][:256, x % 1024 :][:, :256] for y in range(0, side, 256) for x in range(0, side, 256)
            )
            file.write(
                tiles,
                shape=(side, side),
                dtype=np.uint8,
                tile=(256, 256),
                compression="jpeg",
                subfiletype=int(level > 0),
            )


def slide(folder):
    write_slide(folder / "pyramid.tif", 4)
    write_slide(folder / "flat.tif", 1)
    row("file", "first view, s", "view at full size with its map, s", "frames a second", "slowest frame, ms")
    with serving(folder) as client, browser_page() as page:
        paint_three_classes(client, "pyramid.tif", 1024)
        for name in ("pyramid.tif", "flat.tif"):
            started = time.perf_counter()
            with page.expect_request("**/paint/map*"):  # which is sent once the picture is complete
                page.goto(f"{client.base_url}#paint?path={name}")
            first, started = time.perf_counter() - started, time.perf_counter()
            for _ in range(5):
                page.keyboard.press("+")
            page.wait_for_timeout(100)
            page.wait_for_function(IS_SETTLED)
            zoomed = time.perf_counter() - started
            page.evaluate(COUNT_FRAMES)
            for _ in range(4):
                page.mouse.move(1300, 700)
                page.mouse.down(button="right")
                page.mouse.move(400, 200, steps=40)
                page.mouse.up(button="right")
            gaps = np.diff(np.unique(page.evaluate("times")))
            row(name, first, zoomed, 1000 / gaps.mean(), gaps.max())


def labelling(folder):
    random, sources = np.random.default_rng(0), [*textures(1024), picture(1024, 1024, False)]
    row("images", "quick proposals, s", "accuracy shown, s", "the model's proposals, s")
    for count in (1000, 5000):
        for number in range(len(list(folder.iterdir())), count):
            top, left = random.integers(1024 - 128, size=2)
            cv2.imwrite(folder / f"{number}.png", sources[number % 4][top : top + 128, left : left + 128])
        with serving(folder) as client:

            def label(numbers):
                client.post("api/labels", json={"labels": {f"{number}.png": "abcd"[number % 4] for number in numbers}})
                assert client.get("api/labels/images").json()["total"] or len(numbers) > 1

            label(range(40))
            until(lambda: not any(job["busy"] for job in client.get("api/info").json()["workbench"]["jobs"].values()))
            quick = seconds(lambda: label([40]))
            learnt = quick + seconds(lambda: until(lambda: client.get("api/labels").json()["model"]["images"] > 40))
            row(count, quick, learnt, learnt + seconds(lambda: client.get("api/labels/export")))
        shutil.rmtree(folder.with_name("images-spirula"))


if __name__ == "__main__":
    sections = {each.__name__: each for each in (painting, slide, labelling)}
    for name in sys.argv[1:] or sections:
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "images").mkdir()
            sections[name](Path(scratch, "images"))
