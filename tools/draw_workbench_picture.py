"""Photograph the workbench at work on the demo's images, for its page of the manual. It needs Chromium."""

import io
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import Page, sync_playwright

from spirula.demo import TEXTURES, write_samples

WIDTH, HEIGHT = 1100, 620
PATIENCE = 300_000  # milliseconds


def label(page: Page, address: str) -> None:
    labels = {f"{name}/{name}-{number}.png": name for name in TEXTURES for number in (1, 3, 6)}
    page.goto(f"{address}#label?show=doubtful")
    page.wait_for_selector(".notice")
    page.request.post(f"{address}api/labels", data={"labels": labels})
    page.wait_for_selector("i.tag:has-text('%')")
    page.wait_for_selector(".job", state="detached")
    page.get_by_role("option").nth(1).click()


def paint(page: Page, address: str) -> None:
    for number, name in enumerate(TEXTURES):
        points = [[256 * number + 128 + x, y] for x, y in ((-14, 50), (6, 100), (-6, 150), (14, 205))]
        page.request.post(
            f"{address}api/paint/stroke", data={"path": "mosaic.png", "points": points, "radius": 5, "label": name}
        )
    with page.expect_response("**/paint/map*"):
        page.goto(f"{address}#paint?path=mosaic.png")


def draw(target: str, folder: Path) -> None:
    write_samples(folder)
    shutil.copy(folder / "mosaic.png", folder / "samples")
    command = [sys.executable, "-m", "spirula", "serve", "samples", "--port", "0"]
    picture = Image.new("RGB", (2 * WIDTH + 20, HEIGHT), "white")
    with (
        subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server,
        sync_playwright() as playwright,
    ):
        try:
            address = server.stdout.readline().strip()
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": WIDTH, "height": HEIGHT})
            page.set_default_timeout(PATIENCE)
            for number, work in enumerate((label, paint)):
                work(page, address)
                page.wait_for_timeout(4000)
                picture.paste(Image.open(io.BytesIO(page.screenshot())), (number * (WIDTH + 20), 0))
        finally:
            server.terminate()
    picture.thumbnail((1700, 1700), Image.Resampling.LANCZOS)
    picture.save(target, quality=80)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        draw(sys.argv[1], Path(scratch))
