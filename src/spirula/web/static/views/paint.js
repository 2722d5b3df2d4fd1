// Paint strokes on an image, and see the map follow.

import { ask, change, escapePath, get } from "../api.js";
import { Easel } from "../easel.js";
import { card, collection } from "../gallery.js";
import { following, live } from "../live.js";
import { inStableOrder } from "../order.js";
import { inTurn, sendStroke, unsaved } from "../outbox.js";
import {
  bars,
  button,
  clamp,
  complain,
  counted,
  dialog,
  digitKeys,
  element,
  fill,
  jobStatus,
  key,
  percent,
  shortcuts,
  toast,
} from "../parts.js";
import { address } from "../route.js";
import { server, watch } from "../server.js";

const TOOLS = { brush: "Brush", eraser: "Eraser", pan: "Pan" };
const RADII = [1, 60];
const MOST_MEASURED_PIXELS = 250e6;
const USUAL_OPACITY = 0.45;

// These last from one image to the next.
const brush = { tool: "brush", radius: 8, opacity: USUAL_OPACITY, label: null, color: null };
const classes = new Map(); // each one's colour, in a fixed order so that its key stays the same

export function paint({ signal, subject }) {
  if (!subject?.path) return chooser(signal);
  const load = () => get("paint/image", { path: subject.path });
  let hasLoaded = false; // After that, the studio follows the server by itself.
  function render(image) {
    hasLoaded = true;
    return new Studio(signal, image, load).element;
  }
  return live(signal, { placeholder: element("div.ghost.panel"), load, render, isHeld: () => hasLoaded });
}

function chooser(signal) {
  const cards = (painted) => painted.map((image) => card(address("paint", { path: image.path }), image));
  const painted = live(signal, {
    load: async () => (await get("paint")).painted,
    render: (images) =>
      images.length > 0 &&
      element("section.painted", {}, element("h2", {}, "Painted"), element("div.grid", {}, cards(images))),
    on: (info) => info.workbench.revisions.paint,
  });
  const text = "Choose an image, and paint a stroke or two on each kind of thing in it. The map follows.";
  return element(
    "div",
    {},
    element("h1.small", {}, "Paint"),
    element("p.lead", {}, text),
    painted,
    collection(signal, "paint", "Images"),
  );
}

class Studio {
  #image;
  #easel;
  #classList = element("div.classes", { role: "group", ariaLabel: "Classes" });
  #toolBar = element("div.actions");
  #history = element("div.actions");
  #status = element("p.status", { role: "status" });
  #model = element("small");
  #nameField = element("input", { placeholder: "New class", ariaLabel: "New class", maxLength: 100 });
  #size = this.#slider("radius", { min: RADII[0], max: RADII[1] });
  #opacity = this.#slider("opacity", { min: 0, max: 1, step: 0.05 });
  #fault = null;

  constructor(signal, image, load) {
    this.#image = image;
    this.#easel = new Easel(signal, image, {
      brush,
      onstroke: (points, radius) => this.#save(points, radius),
      onprogress: (missing) => this.#showStatus(missing),
      onfault: (problem) => this.#fail(problem),
    });
    const { viewer } = this.#easel;
    const zooms = element(
      "div.zooms",
      {},
      button("−", () => viewer.zoom(0.5)),
      button("+", () => viewer.zoom(2)),
      button("Fit", () => viewer.fit()),
    );
    this.element = element(
      "div.bench.studio",
      {},
      this.#sidebar(signal),
      element("div.easel", {}, viewer.canvas, zooms, this.#status),
    );
    this.#update(image);

    let { returns } = server;
    watch(
      signal,
      (info) => [info.workbench.revisions.paint, info.workbench.jobs.painting.busy, info.workbench.ready],
      () => {
        if (returns !== server.returns) this.#easel.retry();
        ({ returns } = server);
        inTurn(load).then(
          (now) => this.#update(now),
          () => {},
        );
      },
    );
    shortcuts(signal, {
      ...digitKeys((place) => place < classes.size && this.#choose([...classes.keys()][place])),
      b: () => this.#take("brush"),
      e: () => this.#take("eraser"),
      h: () => this.#take("pan"),
      n: () => this.#nameField.focus(),
      m: () => this.#set(this.#opacity, "opacity", brush.opacity ? 0 : USUAL_OPACITY),
      f: () => viewer.fit(),
      "[": () => this.#set(this.#size, "radius", clamp(Math.floor(brush.radius / 1.3), ...RADII)),
      "]": () => this.#set(this.#size, "radius", clamp(Math.ceil(brush.radius * 1.3), ...RADII)),
      "-": () => viewer.zoom(0.5),
      "+": () => viewer.zoom(2),
      "=": () => viewer.zoom(2),
      "Ctrl+z": () => this.#step("undo"),
      "Ctrl+Shift+z": () => this.#step("redo"),
      "Ctrl+y": () => this.#step("redo"),
    });
  }

  #sidebar(signal) {
    const { name, width, height, pages } = this.#image;
    const form = element("form", {}, this.#nameField, element("button", {}, "Add"));
    form.onsubmit = (event) => {
      event.preventDefault();
      this.#addClass(this.#nameField.value.trim().replace(/\s+/g, " ").normalize());
    };
    const saving = following(
      signal,
      (info) => info.workbench.jobs.painting,
      (job) => !job.busy && jobStatus(job),
    );
    return element(
      "aside.tools",
      {},
      element(
        "div",
        {},
        element("h1.small", {}, name),
        element("small", {}, `${width} × ${height}`, pages > 1 && `, the first of ${pages} pages`),
      ),
      this.#classList,
      form,
      this.#toolBar,
      element("label.slider", {}, "Brush size", this.#size),
      element("label.slider", {}, "Map", this.#opacity),
      this.#history,
      this.#model,
      saving,
      element(
        "div.actions",
        {},
        button("Measure", () => this.#measure(signal)),
        element("a.button", { href: "#paint" }, "Other images"),
      ),
      element(
        "small.keys",
        {},
        "Scroll to zoom. To pan, drag with the right button or with ",
        key("Space"),
        ". ",
        key("B"),
        " brush, ",
        key("E"),
        " eraser, ",
        key("M"),
        " map, ",
        key("["),
        " ",
        key("]"),
        " size.",
      ),
    );
  }

  #slider(setting, range) {
    const slider = element("input", { type: "range", ...range, value: brush[setting] });
    slider.oninput = () => this.#set(slider, setting, Number(slider.value));
    return slider;
  }

  #set(slider, setting, value) {
    slider.value = brush[setting] = value;
    this.#easel.viewer.redraw();
  }

  #update(image) {
    const isNew = image.revision !== this.#image.revision;
    if (isNew) this.#fault = null;
    this.#image = image;
    this.#easel.show(image, isNew);
    const saved = new Map(image.classes.map(({ label, color }) => [label, color]));
    for (const label of inStableOrder("paint", classes.keys(), [...saved.keys()]))
      classes.set(label, saved.get(label) ?? classes.get(label));
    if (!classes.has(brush.label)) brush.label = classes.keys().next().value;
    const { model } = image;
    const accuracy =
      model?.accuracy == null ? "" : ` About ${percent(model.accuracy)} right on strokes that were held out.`;
    fill(this.#model, model && `Method: ${model.method}.${accuracy}`);
    this.#showControls();
  }

  #showControls() {
    brush.color = classes.get(brush.label);
    const pressed = (made, isPressed) => Object.assign(made, { ariaPressed: String(isPressed) });
    fill(
      this.#classList,
      [...classes].map(([label, color], place) => {
        const swatch = element("i.swatch");
        swatch.style.background = color;
        const choice = button([swatch, element("span", {}, label), place < 10 && key(`${(place + 1) % 10}`)], () =>
          this.#choose(label),
        );
        const rename = Object.assign(
          button("✎", () => this.#rename(label), "button.quiet"),
          { ariaLabel: `Rename ${label}`, title: "Rename" },
        );
        return element("div.class", {}, pressed(choice, label === brush.label && brush.tool === "brush"), rename);
      }),
    );
    fill(
      this.#toolBar,
      Object.entries(TOOLS).map(([tool, text]) =>
        pressed(
          button(text, () => this.#take(tool)),
          tool === brush.tool,
        ),
      ),
    );
    const stepButton = (text, kind) =>
      Object.assign(
        button(text, () => this.#step(kind)),
        { disabled: !this.#image[kind] },
      );
    fill(this.#history, stepButton("Undo", "undo"), stepButton("Redo", "redo"));
    this.#easel.viewer.canvas.classList.toggle("panning", brush.tool === "pan");
    this.#easel.viewer.redraw();
  }

  #showStatus(missing) {
    const hint = classes.size ? "Paint at least two classes to see a map" : "Name a class to begin";
    const text =
      this.#fault ??
      (unsaved.size
        ? "Saving…"
        : missing
          ? `Mapping: ${counted(missing, "tile")} to go`
          : this.#image.classes.length < 2
            ? hint
            : "");
    if (text !== this.#status.textContent) this.#status.textContent = text;
  }

  #fail(problem, prefix = "") {
    this.#fault = prefix + problem.message;
    this.#easel.viewer.redraw();
  }

  #take(tool) {
    brush.tool = tool;
    this.#showControls();
  }

  #choose(label) {
    brush.label = label;
    this.#take("brush");
  }

  #addClass(label) {
    if (!label) return;
    const used = new Set(classes.values());
    if (!classes.has(label))
      classes.set(label, this.#image.spare_colors.find((color) => !used.has(color)) ?? this.#image.spare_colors[0]);
    this.#nameField.value = "";
    this.#choose(label);
    this.#easel.viewer.canvas.focus({ preventScroll: true });
  }

  async #rename(label) {
    const to = prompt(
      `A new name for ${label}, on every image. The name of another class merges the two.`,
      label,
    )?.trim();
    if (!to || to === label) return;
    try {
      if (this.#image.classes.some((each) => each.label === label))
        await inTurn(() => change("paint/rename", { label, to }));
      const renamed = [...classes].map(([name, color]) => [name === label ? to : name, color]);
      classes.clear();
      for (const [name, color] of renamed) classes.set(name, color);
      brush.label = to;
      this.#update(await get("paint/image", { path: this.#image.path }));
    } catch (problem) {
      complain(problem);
    }
  }

  async #save(points, radius) {
    const isErasing = brush.tool === "eraser";
    if (!isErasing && !brush.label) {
      this.#nameField.focus();
      return toast("Name a class first, and then paint it.");
    }
    const paints = isErasing ? { label: null } : { label: brush.label, color: brush.color };
    try {
      const stroke = { path: escapePath(this.#image.path), points, radius, ...paints };
      const image = await sendStroke(stroke, (problem) => this.#fail(problem, "Not saved yet: "));
      this.#fault = null;
      this.#update(image);
    } catch (problem) {
      complain(problem);
      this.#easel.viewer.redraw();
    }
  }

  #step(kind) {
    inTurn(() => change(`paint/${kind}`, { path: escapePath(this.#image.path) })).then(
      (image) => this.#update(image),
      complain,
    );
  }

  #measure(signal) {
    if (this.#image.width * this.#image.height > MOST_MEASURED_PIXELS) {
      return toast("This image takes too long to measure here. Run spirula map with the saved strokes.model.");
    }
    const load = () => ask("map", { path: this.#image.path }, { model: "strokes", page: 0 });
    const placeholder = element("p", {}, "Mapping the whole image…");
    dialog(
      "Shares of the area",
      element("div.narrow", {}, live(signal, { placeholder, load, render: ({ shares }) => bars(shares) })),
    );
  }
}
