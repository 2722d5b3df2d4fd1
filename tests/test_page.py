"""The page over a finished index and model, in Chromium."""

import json
import os
import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect
from samples import patchwork, photograph, save, strokes, texture
from serving import command, drag, serving

import spirula
from spirula.wording import percent

pytestmark = pytest.mark.slow

NAME = '<img src=x onerror="document.title=1">.png' if os.name == "posix" else "odd.png"


def make_index(path, *folders, **options):
    with spirula.Index(path, **options) as index:
        index.update(*folders)
    return path


@pytest.fixture(scope="module")
def folder(tmp_path_factory, classes):
    folder = tmp_path_factory.mktemp("served")
    shutil.copytree(classes, folder / "photos")
    save(folder / "photos" / NAME, photograph())
    shutil.copy(save(folder / "photos/cat.jpg", photograph()), folder / "photos/dots/cat.jpg")
    save(folder / "both.tif", np.hstack([texture(kind, 50, (150, 200)) for kind in ("dots", "stripes")]))
    save(folder / "dots.png", texture("dots", 50))
    make_index(folder / "spirula.index", folder / "photos", details=True)
    return folder


@pytest.fixture(scope="module")
def client(folder, model):
    with serving(folder / "spirula.index", model) as client:
        yield client


@pytest.fixture
def home(page, client):
    page.goto(str(client.base_url))
    expect(page.locator(".card")).to_have_count(27)
    return page


def give(page, kind, *contents):
    files = "".join(
        f"files.items.add(new File([new Uint8Array({json.dumps(list(each))})], 'a.png'));" for each in contents
    )
    event = {
        "drop": "new DragEvent('drop', {dataTransfer: files})",
        "paste": "new ClipboardEvent('paste', {clipboardData: files})",
    }
    page.evaluate(f"() => {{ const files = new DataTransfer(); {files} dispatchEvent({event[kind]}); }}")


def test_a_click_searches_and_the_back_button_returns(home):
    home.get_by_text(NAME).click()
    expect(home.locator(".results .card").first).to_contain_text(f"{NAME}1 · photos")
    expect(home.locator(".results")).not_to_contain_text("distance")
    home.locator(".results .card").nth(5).click()
    expect(home.locator(".results .card").first).not_to_contain_text(NAME)
    home.go_back()
    expect(home.locator(".results .card").first).to_contain_text(NAME)
    assert home.title() == f"{NAME} · Search · Spirula"


def test_votes_and_a_folder_steer_the_search(page, client):
    page.goto(f"{client.base_url}#search?path=cat.jpg")
    page.get_by_label("Folder").select_option(label=os.path.join("photos", "stripes (8)"))
    expect(page.locator(".hit")).to_have_count(8)
    last = page.locator(".hit .card").last.get_attribute("title")
    page.get_by_role("link", name="More like this").last.click()
    expect(page.locator(".hit .card").last).not_to_have_attribute("title", last)
    expect(page.locator("aside h3")).to_have_text(["More like"])
    page.get_by_role("link", name=f"Not this: {os.path.basename(last)}").click()
    expect(page.locator(".hit")).to_have_count(7)
    expect(page.locator("aside h3")).to_have_text(["Not like"])


def test_a_piece_is_found_and_boxed(page, client):
    page.goto(f"{client.base_url}#search?path=cat.jpg&box=0.2,0.2,0.7,0.6")
    page.get_by_role("link", name="Find this piece").click()
    expect(page.locator(".boxed")).to_have_count(3)
    image, box = (page.locator(each).first.bounding_box() for each in (".boxed", ".boxed .box"))
    shares = (box["x"] - image["x"]) / image["width"], box["width"] / image["width"], box["height"] / image["height"]
    assert shares == pytest.approx((0.2, 0.5, 0.4), abs=0.03)


def test_duplicates_are_told_apart_and_the_chosen_ones_exported(home, folder):
    home.get_by_role("link", name="Duplicates").click()
    expect(home.locator(".group .card")).to_have_count(3)
    original, twin = folder / "photos/cat.jpg", folder / "photos/dots/cat.jpg"
    facts = f"{twin}451 × 300 · {twin.stat().st_size:,} bytes"
    expect(home.locator(".facts").last).to_contain_text(facts)
    expect(home.locator(".facts").last).to_contain_text(f"identical to {original}")
    home.get_by_label("Remove").first.click()
    expect(home.get_by_role("alert")).to_contain_text("Keep at least one")
    home.get_by_label("Remove").nth(1).uncheck()
    home.reload()
    with home.expect_download() as download:
        home.get_by_role("button", name="Download").click()
    assert [line.split(",")[0] for line in download.value.path().read_text().splitlines()] == ["path", str(twin)]
    assert twin.exists()
    home.get_by_role("button", name="Compare").click()
    expect(home.locator("dialog img")).to_have_count(3)


def test_a_box_searches_by_a_region_with_pointer_or_keyboard(home, folder):
    home.set_input_files("#file", folder / "both.tif")
    drag(home, ".stage:not(.ghost)", (0.02, 0.03), (0.48, 0.97))
    expect(home.locator("h1")).to_have_text("Most like this region")
    expect(home.locator(".results .card").first).to_have_attribute("title", re.compile("dots"))
    home.get_by_role("link", name="Classify").last.click()
    expect(home.locator(".verdict h1")).to_have_text("dots")
    for key in ["ArrowRight"] * 11 + ["Enter"]:
        home.locator(".stage").press(key)
    expect(home.locator(".verdict h1")).to_have_text("stripes")
    expect(home.locator(".map li").first).to_contain_text("stripes")


def test_nothing_is_ignored_in_silence(home, folder):
    data = (folder / "both.tif").read_bytes()
    give(home, "drop", data, data)
    expect(home.get_by_role("alert")).to_contain_text("One image at a time")
    drag(home, ".stage:not(.ghost)", (0.1, 0.1), (0.13, 0.9))
    expect(home.locator("h1")).to_have_text("Most like this region")
    drag(home, ".stage:not(.ghost)", (0.5, 0.1), (0.503, 0.9))
    expect(home.locator(".toast")).to_contain_text("too thin")
    home.reload()
    expect(home.locator(".notice")).to_contain_text("That upload is gone")


def test_a_dropped_folder_is_called_one(home, folder):
    session = home.context.new_cdp_session(home)
    data = {"items": [], "files": [str(folder / "photos")], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 300, "y": 200, "data": data})
    expect(home.get_by_role("alert")).to_contain_text("That is a folder")


@pytest.mark.parametrize("kind", ["drop", "paste"])
def test_dropped_and_pasted_files_are_classified_on_a_phone(home, folder, kind):
    home.set_viewport_size({"width": 360, "height": 700})
    home.get_by_role("link", name="Classify").click()
    give(home, kind, (folder / "dots.png").read_bytes())
    expect(home.locator(".verdict h1")).to_have_text("dots")
    expect(home.locator(".map img")).to_be_visible()
    assert home.evaluate("document.documentElement.scrollWidth") <= 360
    give(home, kind, b"not an image")
    expect(home.get_by_role("alert")).to_contain_text("not an image in a known format")


@pytest.mark.parametrize(
    ("shape", "width"), [((900, 320), 1200), ((900, 320), 360), ((60, 900), 1200), ((900, 60), 360)]
)
def test_tall_and_wide_pictures_keep_their_shape_and_their_controls(home, tmp_path, shape, width):
    home.set_viewport_size({"width": width, "height": 800})
    home.set_input_files("#file", save(tmp_path / "a.png", texture("dots", 0, shape)))
    shown = home.locator(".stage:not(.ghost) img").bounding_box()
    assert shown["height"] / shown["width"] == pytest.approx(shape[0] / shape[1], rel=0.02)
    assert min(shown["height"], shown["width"]) > 100
    expect(home.get_by_role("button", name="Change")).to_be_in_viewport(ratio=1)
    assert home.evaluate("document.documentElement.scrollWidth") <= width


def test_going_back_and_reloading_return_to_the_same_place(page, tmp_path):
    for seed in range(200):
        save(tmp_path / "many" / f"{seed:03}.png", texture("grain", seed, (16, 16)))
    with serving(make_index(tmp_path / "index", tmp_path / "many")) as client:
        page.goto(str(client.base_url))
        page.get_by_role("link", name="Next").click()
        tile = page.locator(".card", has_text="190.png")
        tile.scroll_into_view_if_needed()
        tile.click()
        expect(page.locator(".results")).to_be_visible()
        for step in (page.go_back, page.reload):
            step()
            expect(tile).to_be_in_viewport()
            assert page.evaluate("scrollY") > 1000


def test_the_page_follows_the_index_and_names_the_true_cause(page, classes, tmp_path):
    shutil.copytree(classes / "dots", dots := tmp_path / "dots")
    with serving(index := make_index(tmp_path / "index", dots)) as client:
        page.goto(str(client.base_url))
        expect(page.locator(".card")).to_have_count(8)
        (dots / "0.png").unlink()
        page.locator(".card").first.click()
        expect(page.get_by_role("alert")).to_contain_text("0.png has been moved or deleted")
        page.go_back()
        make_index(index, dots)
        expect(page.locator(".card")).to_have_count(7)
        expect(page.locator("#summary")).to_have_text("7 images")
        page.locator(".card").first.click()
        expect(page.locator(".hit")).to_have_count(7)
        index.unlink()
        expect(page.get_by_role("alert")).to_contain_text("has been deleted")
        make_index(index, classes / "grain")
        expect(page.get_by_role("alert")).to_contain_text("1.png is not in the index that is open now")
        page.goto(f"{client.base_url}#search?id=3&name=2.png")
        expect(page.locator(".notice")).to_contain_text("out of date")
        expect(page.locator(".card").first).to_contain_text("grain")
    expect(page.get_by_role("alert")).to_contain_text("start spirula serve again")


def test_without_the_token_a_page_asks_for_it(page, folder):
    with serving(folder / "spirula.index", token="a-token-for-the-tests") as client:
        page.goto(str(client.base_url))
        page.get_by_label("Token").fill("a-token-for-the-tests")
        page.keyboard.press("Enter")
        expect(page.locator(".card")).to_have_count(27)
        assert "token" not in page.url


def test_shares_are_rounded_as_in_the_terminal(home):
    shares = [0, 0.12345, 0.9989, 0.9994, 0.99999995, 1]
    shown = home.evaluate("async (shares) => shares.map((await import('./parts.js')).percent)", shares)
    assert shown == list(map(percent, shares))


def test_a_model_of_marks_shows_its_map_alone(page, folder, tmp_path):
    image, regions = patchwork(("dots", "stripes"))
    with serving(model=spirula.train(image, annotations=strokes(regions), names={1: "dots", 2: "stripes"})) as client:
        assert "labels pixels" in client.post("api/classify", content=(folder / "dots.png").read_bytes()).text
        page.goto(str(client.base_url))
        expect(page.locator(".invitation")).to_be_visible()
        page.set_input_files("#file", save(tmp_path / "a.png", image))
        expect(page.locator(".map li")).to_have_count(2)
        expect(page.locator(".verdict")).to_have_count(0)


def test_with_nothing_given_it_opens_on_the_demo(page, tmp_path):
    with command(tmp_path) as demo:
        page.goto(f"{demo.base_url}#classify")
        page.get_by_text("coffee-cup.png").click()
        expect(page.locator(".verdict h1")).to_have_text("Unknown")
