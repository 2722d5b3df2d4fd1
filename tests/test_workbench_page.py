"""The workbench in Chromium, and one pass through its tasks in Firefox."""

import re
import shutil

import numpy as np
import pytest
from playwright.sync_api import expect
from samples import KINDS, patchwork, save, texture
from serving import PATIENCE, drag, eventually, serving, serving_folder

import spirula
from spirula.search import shortlist, vectors

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_pauses")]

# Which colour is strongest at a point of the viewer: the first class is orange, and the second is blue.
TINT = """([x, y]) => {
  const canvas = document.querySelector(".viewer");
  const [red, , blue] = canvas.getContext("2d").getImageData(x * canvas.width, y * canvas.height, 1, 1).data;
  return Math.abs(red - blue) < 30 ? "none" : red > blue ? "orange" : "blue";
}"""


@pytest.fixture
def images(tmp_path):
    for kind in KINDS[:2]:
        for seed in range(6):
            save(tmp_path / "images" / f"{kind}-{seed}.png", texture(kind, seed, (64, 64)))
    return tmp_path / "images"


def table(path):
    rows = (line.split(",") for line in path.read_text().splitlines()[1:]) if path.exists() else ()
    return {name.rpartition("/")[2]: label for name, label in rows}


def option(page, name):
    return page.get_by_role("option").filter(has_text=name)


def test_images_are_labelled_by_mouse_and_keys_and_a_second_tab_follows(page, images, tmp_path):
    with serving_folder(images, tmp_path / "work") as client:
        page.goto(str(client.base_url))
        page.get_by_label("Groups").fill("2")
        page.keyboard.press("Enter")
        expect(page.locator(".chip")).to_have_text([re.compile(r"\d left")] * 2)
        other = page.context.new_page()
        other.goto(f"{client.base_url}#label?show=labelled")
        page.get_by_role("link", name="Unlabelled").click()
        option(page, "grain-0").click()
        option(page, "grain-2").click(modifiers=["Shift"])
        page.keyboard.type("n<b>grain\n")
        expect(page.get_by_role("option")).to_have_count(9)
        option(page, "stripes-0").drag_to(option(page, "stripes-1"))
        page.keyboard.type("nstripes\n")
        expect(page.get_by_role("option")).to_have_count(7)
        expect(page.locator(".scored").first).to_contain_text("<b>grain13 labels · 100.0% right")
        expect(other.get_by_role("option")).to_have_count(5)

        option(page, "grain-3").click()
        page.keyboard.press("ArrowRight")
        page.keyboard.press("2")
        expect(option(page, "grain-5")).to_have_attribute("aria-selected", "true")
        assert table(tmp_path / "work/labels.csv")["grain-4.png"] == "stripes"
        page.keyboard.press("Control+z")
        expect(page.get_by_role("option")).to_have_count(7)

        page.get_by_role("link", name="Doubtful").click()
        expect(page.locator(".lead")).to_contain_text("least sure")
        expect(page.locator("i.tag")).to_have_count(7)
        page.keyboard.press("a")
        page.keyboard.press("Enter")
        expect(page.locator(".notice")).to_contain_text("No proposals")
    expected = {path.name: "<b>grain" if "grain" in path.name else "stripes" for path in images.iterdir()}
    assert table(tmp_path / "work/labels.csv") == expected


def test_the_map_follows_the_brush_and_a_stroke_waits_for_a_stopped_server(page, tmp_path):
    images = save(tmp_path / "images/a.png", patchwork(("dots", "stripes"))[0]).parent

    def shows(tint, *point):
        page.wait_for_function(f"(point) => ({TINT})(point) === '{tint}'", arg=point, timeout=1000 * PATIENCE)

    with serving_folder(images, tmp_path / "work") as client:
        page.goto(f"{client.base_url}#paint")
        page.locator(".card").click()
        for name, x in (("west", 0.25), ("east", 0.75)):
            page.get_by_label("New class").fill(name)
            page.keyboard.press("Enter")
            drag(page, ".viewer", (x, 0.2), (x, 0.8))
        shows("orange", 0.35, 0.5)
        shows("blue", 0.65, 0.5)
        page.reload()
        expect(page.locator(".class span")).to_have_text(["west", "east"])
        page.locator(".viewer").focus()
        page.keyboard.press("Control+z")
        shows("none", 0.35, 0.5)
        page.keyboard.press("e")
        drag(page, ".viewer", (0.25, 0.4), (0.25, 0.6))
        page.mouse.move(0, 0)
        shows("none", 0.25, 0.5)
        shows("orange", 0.25, 0.3)
        page.keyboard.press("ArrowRight")
        shows("none", 0.25, 0.3)
        page.keyboard.press("f")
        shows("orange", 0.25, 0.3)
    page.keyboard.press("2")
    drag(page, ".viewer", (0.75, 0.2), (0.75, 0.8))
    expect(page.locator(".status")).to_contain_text("Not saved yet")
    with serving_folder(images, tmp_path / "work", port=client.base_url.port):
        shows("blue", 0.65, 0.5)
        page.get_by_role("button", name="Measure").click()
        expect(page.locator("dialog li")).to_have_count(2)


def scratch(path):
    image = texture("grain", 9, (64, 64))
    image[20:30, 20:44] = 255
    return save(path, image)


def test_flaws_come_first_and_the_slider_moves_the_verdicts(page, images, tmp_path):
    for path in images.glob("stripes*"):
        path.unlink()
    scratch(images / "scratched.png")
    with serving_folder(images, tmp_path / "work") as client:
        page.goto(f"{client.base_url}#inspect")
        option(page, "grain-0").click()
        option(page, "grain-4").click(modifiers=["Shift"])
        page.keyboard.press("g")
        expect(page.get_by_role("option").last).to_contain_text("grain-5.pngpasses")
        expect(page.locator(".flagged")).to_have_text("1 of 2 images is defective")
        assert "inspection/heat" in page.locator("[role=option] img").first.get_attribute("src")
        page.get_by_role("slider").press("End")
        expect(page.locator(".flagged")).to_have_text("0 of 2 images are defective")
        expect(page.locator(".tag.bad")).to_have_count(0)
        eventually(lambda: spirula.load_model(tmp_path / "work/good.model").report.threshold > 10)
        page.set_input_files("#file", images / "grain-5.png")
        expect(page.locator(".panel h1")).to_have_text("No defect")


def test_an_index_past_35000_images_is_browsed_and_searched(page, images, tmp_path):
    """From this size on, an index is searched through its compressed shortlist. Most entries here have no file."""
    with spirula.Index(tmp_path / "index") as index:
        index.update(images)
        store, random = index._store, np.random.default_rng(0)
        real = spirula.describe([texture(KINDS[2 + n % 2], n, (32, 32)) for n in range(300)], index.descriptor)
        with store.transaction(write=True):
            for number in range(36_000):
                vector = random.dirichlet([1, 1, 1]) @ real[random.integers(len(real), size=3)]
                name = f"z/{number:05}.png".encode()
                store.rows("INSERT INTO images VALUES (1, ?, '', ?)", name, vectors.add(store, name, vector))
        shortlist.refresh(store, None)
    with serving(tmp_path / "index") as client:
        page.goto(f"{client.base_url}#search?page=301")
        expect(page.locator(".card").last).to_contain_text("35999.png")
        expect(page.locator(".count")).to_have_text("36,012 images")
        page.goto(f"{client.base_url}#search?path=stripes-1.png&like=stripes-2.png&avoid=grain-0.png")
        expect(page.locator(".hit:nth-child(-n+2)")).to_contain_text(["stripes-"] * 2)
        page.get_by_label("Folder").select_option(index=2)
        expect(page.locator(".hit").first).to_contain_text("1 · z")
        assert client.site.collection.index._snapshot.shortlist is not None
        assert sum(map(len, client.get("api/groups?count=3").json()["groups"])) == 36_012


@pytest.fixture
def firefox():
    from selenium import webdriver

    if not (driver := shutil.which("geckodriver")):
        pytest.skip("needs Firefox and geckodriver on the PATH")
    options = webdriver.FirefoxOptions()
    options.add_argument("-headless")
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as opened:
        opened.set_window_size(1200, 900)
        opened.implicitly_wait(PATIENCE)
        yield opened


# Selenium leaves a response unclosed when it asks geckodriver to stop.
@pytest.mark.filterwarnings("ignore:Implicitly cleaning up <HTTPError:ResourceWarning")
def test_every_task_works_in_firefox(firefox, images, tmp_path):
    from selenium.webdriver import ActionChains, Keys

    def find(selector):
        return firefox.find_element("css selector", selector)

    def choose(names, keys):
        for name in names:
            find(f"[role=option][title$='{name}.png']").click()
        ActionChains(firefox).send_keys(keys).perform()
        find("main:not(:has([aria-selected=true]))")

    save(images / "patches.png", patchwork(("dots", "stripes"))[0])
    scratch(images / "scratched.png")
    shutil.copy(images / "grain-5.png", images / "twin.png")
    with serving_folder(images, tmp_path / "work") as client:
        firefox.get(f"{client.base_url}#label?show=unlabelled")
        for kind in KINDS[:2]:
            choose([f"{kind}-0", f"{kind}-1"], f"n{kind}{Keys.ENTER}")
        find(".scored .meter")
        assert table(tmp_path / "work/labels.csv")["stripes-1.png"] == "stripes"

        firefox.get(f"{client.base_url}#paint?path=patches.png")
        for name, x in (("left", -200), ("right", 200)):
            find(".studio form input").send_keys(name, Keys.ENTER)
            hand = ActionChains(firefox).move_to_element_with_offset(find(".viewer"), x, -200)
            hand.click_and_hold().move_by_offset(0, 400).release().perform()
        eventually(
            lambda: firefox.execute_script(f"return [[0.35, 0.5], [0.65, 0.5]].map({TINT})") == ["orange", "blue"]
        )

        firefox.get(f"{client.base_url}#inspect")
        find(".tools [type=checkbox]")
        choose([f"grain-{seed}" for seed in range(5)], "g")
        find("[role=option]:first-child[title$='scratched.png'] .bad")

        firefox.get(f"{client.base_url}#search")
        find("#file").send_keys(str(images / "stripes-3.png"))
        assert find(".hit .card").get_attribute("title") == str(images / "stripes-3.png")
        firefox.get(f"{client.base_url}#duplicates")
        assert "twin.png" in find(".group").text
