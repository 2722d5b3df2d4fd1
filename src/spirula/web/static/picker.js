// A paged grid in which many images can be selected, by pointer or by keyboard.

import { get } from "./api.js";
import { loadPage, pager } from "./gallery.js";
import { live } from "./live.js";
import {
  button,
  clamp,
  complain,
  counted,
  dialog,
  element,
  fill,
  ghosts,
  number,
  picture,
  shortcuts,
} from "./parts.js";

const WHOLE_LIST = 1_000_000;

export class Picker {
  selected = new Map(); // the images, by path
  #images = [];
  #total = 0;
  #place = 0; // of the card that takes the keyboard
  #anchor = 0; // where a range starts
  #usedKeys = false;
  #grid = element("div.grid", { role: "listbox", ariaMultiSelectable: "true", ariaLabel: "Images" });
  #bar = element("div.bar.selection");
  #options;
  #list;

  // `source` and `parameters` name the list in the API. `content` fills a card, and `enlarged` is its large picture.
  // `preferred` picks the images that "select all" should take. `empty` gives what to show for an empty list.
  constructor(signal, options) {
    const { source, parameters, on } = (this.#options = { preferred: (images) => images, ...options });
    this.#list = live(signal, {
      placeholder: ghosts(12),
      load: () => loadPage(source, parameters),
      render: (found) => this.#render(found),
      on,
      isHeld: () => this.selected.size > 0, // The cards must not move while the user is choosing among them.
    });
    this.element = element("div", {}, this.#list);
    this.#listenToPointer(signal);
    this.#grid.onkeydown = (event) => this.#press(event);
    const all = () => this.#select(this.#options.preferred(this.#images));
    const first = () => this.#moveTo(this.#place);
    shortcuts(signal, {
      a: all,
      "Ctrl+a": all,
      Escape: () => this.#select([]),
      v: () => this.#enlarge(),
      ArrowRight: first,
      ArrowDown: first,
    });
  }

  // Run `action` on the selected images, and show the result. One image that was reached by key passes on to the next.
  async apply(action) {
    const images = [...this.selected.values()];
    const goesOn = images.length === 1 && this.#usedKeys;
    this.selected.clear(); // so that a key that is pressed twice acts once
    try {
      await action(images);
    } catch (problem) {
      this.#select(images);
      throw problem;
    }
    await this.reload();
    const hasStayed = this.#images[this.#place]?.path === images[0].path;
    if (goesOn && !this.selected.size) this.#moveTo(this.#place + (hasStayed ? 1 : 0));
  }

  async reload() {
    await this.#list.reload();
    this.#showSelection();
  }

  // Draw the cards again. Those parts that are as they were stay in place, so that their pictures do not blink.
  redraw() {
    this.#images.forEach((image, place) => {
      const parts = this.#grid.children[place].children;
      this.#options
        .content(image)
        .forEach((part, index) => part.isEqualNode(parts[index]) || parts[index].replaceWith(part));
    });
  }

  #render(found) {
    const hadFocus = this.#grid.contains(document.activeElement);
    ({ images: this.#images, total: this.#total } = found);
    if (!found.total) return this.#options.empty();
    this.#place = Math.min(this.#place, this.#images.length - 1);
    fill(
      this.#grid,
      this.#images.map((image) =>
        element("div.card", { role: "option", title: image.path }, this.#options.content(image)),
      ),
    );
    this.#showSelection();
    if (hadFocus) queueMicrotask(() => this.#grid.children[this.#place].focus({ preventScroll: true }));
    return [this.#bar, this.#grid, pager(found)];
  }

  #select(images) {
    this.selected = new Map(images.map((image) => [image.path, image]));
    this.#showSelection();
    this.#list.catchUp();
  }

  #showSelection() {
    [...this.#grid.children].forEach((card, place) => {
      card.ariaSelected = String(this.selected.has(this.#images[place]?.path));
      card.tabIndex = place === this.#place ? 0 : -1;
    });
    const { source, parameters, preferred } = this.#options;
    const selectWhole = () =>
      get(source, { ...parameters, limit: WHOLE_LIST }).then(({ images }) => this.#select(preferred(images)), complain);
    const isPaged = this.#total > this.#images.length;
    fill(
      this.#bar,
      element(
        "p",
        { role: "status" },
        counted(this.#total, "image"),
        this.selected.size > 0 && `, ${number(this.selected.size)} selected`,
      ),
      button(isPaged ? "Select this page" : "Select all", () => this.#select(preferred(this.#images))),
      isPaged && button("Select all", selectWhole),
      Object.assign(
        button("Select none", () => this.#select([])),
        { disabled: !this.selected.size },
      ),
    );
  }

  #range(one, other) {
    return this.#images.slice(Math.min(one, other), Math.max(one, other) + 1);
  }

  // Of the images in `before`, with those from the anchor to `place` added or, if `isRemoving`, taken away.
  #sweep(before, place, isRemoving) {
    const range = this.#range(this.#anchor, place);
    const paths = new Set(range.map(({ path }) => path));
    const rest = before.filter(({ path }) => !paths.has(path));
    this.#place = place;
    this.#select(isRemoving ? rest : [...rest, ...range]);
  }

  #listenToPointer(signal) {
    const placeOf = ({ target }) => [...this.#grid.children].indexOf(target.closest("[role=option]"));
    let drag = null;
    const begin = (event) => {
      const place = placeOf(event);
      if (place < 0) return;
      if (!event.shiftKey) this.#anchor = place;
      this.#usedKeys = false;
      drag = {
        before: [...this.selected.values()],
        isRemoving: !event.shiftKey && this.selected.has(this.#images[place].path),
      };
      this.#sweep(drag.before, place, drag.isRemoving);
    };
    // A finger scrolls the page, and only its tap arrives here, as a press of the mouse.
    this.#grid.addEventListener("mousedown", (event) => event.button === 0 && begin(event));
    this.#grid.addEventListener(
      "mouseover",
      (event) => drag && placeOf(event) >= 0 && this.#sweep(drag.before, placeOf(event), drag.isRemoving),
    );
    this.#grid.addEventListener("dblclick", (event) => placeOf(event) >= 0 && this.#enlarge());
    addEventListener("mouseup", () => (drag = null), { signal });
  }

  #press(event) {
    const columns = getComputedStyle(this.#grid).gridTemplateColumns.split(" ").length;
    const step = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns }[event.key];
    if (event.altKey || (!step && event.key !== " ")) return;
    event.preventDefault();
    if (step) return this.#moveTo(this.#place + step, event);
    this.#anchor = this.#place;
    this.#sweep([...this.selected.values()], this.#place, this.selected.has(this.#images[this.#place].path));
  }

  // As in a file manager, Shift extends the selection, and Ctrl leaves it alone.
  #moveTo(place, { shiftKey, ctrlKey, metaKey } = {}) {
    if (!this.#images.length) return;
    this.#place = clamp(place, 0, this.#images.length - 1);
    this.#usedKeys = true;
    if (!shiftKey) this.#anchor = this.#place;
    this.#grid.children[this.#place].focus();
    if (ctrlKey || metaKey) this.#showSelection();
    else this.#select(this.#range(this.#anchor, this.#place));
  }

  #enlarge() {
    const image = this.#images[this.#place];
    if (image)
      dialog(image.name, picture(this.#options.enlarged(image), "img.large"), element("small.path", {}, image.path));
  }
}
