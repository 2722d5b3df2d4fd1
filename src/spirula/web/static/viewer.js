// A canvas that pans and zooms over an image of any size, and reports the strokes that are drawn on it.

import { clamp, element } from "./parts.js";

const MOST_ZOOM = 32;
const ARROWS = { ArrowLeft: [1, 0], ArrowRight: [-1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const ARROW_STEP = 80; // pixels on the screen

export class Viewer {
  canvas = element("canvas.viewer", { tabIndex: 0, role: "application" });
  scale = 0; // pixels of the screen for each of the image
  stroke = null; // the points of the one that is being drawn
  cursor = null;
  #centre;
  #pointers = new Map();
  #isSpaceDown = false;
  #frame = null;
  #options;

  // `draw(context, view)` works in the image's own pixels. `isPainting()` says whether a drag draws or pans.
  constructor(signal, options) {
    this.#options = options;
    this.canvas.ariaLabel = "The image. Drag to paint. Arrow keys pan, and plus and minus zoom.";
    ({ centre: this.#centre, scale: this.scale = 0 } = JSON.parse(sessionStorage.getItem(options.storageKey)) ?? {});
    const observer = new ResizeObserver(() => (this.scale ? this.redraw() : this.fit()));
    observer.observe(this.canvas);
    signal.addEventListener("abort", () => observer.disconnect());
    this.#listen(signal);
  }

  get #fittingScale() {
    return Math.min(this.canvas.clientWidth / this.#options.width, this.canvas.clientHeight / this.#options.height);
  }

  fit() {
    this.scale = Math.min(this.#fittingScale, MOST_ZOOM);
    this.#centre = [this.#options.width / 2, this.#options.height / 2];
    this.#pan(0, 0);
  }

  // The point `fixed` of the image stays where it is on the screen.
  zoom(factor, fixed = this.#centre) {
    const scale = clamp(this.scale * factor, Math.min(this.#fittingScale, 1) / 2, MOST_ZOOM);
    this.#centre = fixed.map((value, axis) => value + ((this.#centre[axis] - value) * this.scale) / scale);
    this.scale = scale;
    this.#pan(0, 0);
  }

  redraw() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = null;
      if (this.canvas.isConnected && this.scale) this.#draw();
    });
  }

  #draw() {
    const { canvas, scale } = this;
    const [halfWidth, halfHeight] = [canvas.clientWidth / 2 / scale, canvas.clientHeight / 2 / scale];
    const [x, y] = this.#centre;
    const view = { left: x - halfWidth, top: y - halfHeight, right: x + halfWidth, bottom: y + halfHeight };
    const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((side) =>
      Math.round(side * devicePixelRatio),
    );
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d");
    const fine = scale * devicePixelRatio;
    context.reset();
    context.setTransform(fine, 0, 0, fine, -view.left * fine, -view.top * fine);
    this.#options.draw(context, view);
  }

  #pan(dx, dy) {
    const { width, height, storageKey } = this.#options;
    this.#centre = [
      clamp(this.#centre[0] - dx / this.scale, 0, width),
      clamp(this.#centre[1] - dy / this.scale, 0, height),
    ];
    sessionStorage.setItem(storageKey, JSON.stringify({ centre: this.#centre, scale: this.scale }));
    this.redraw();
  }

  #onImage({ clientX, clientY }) {
    const { left, top, width, height } = this.canvas.getBoundingClientRect();
    return [clientX - left - width / 2, clientY - top - height / 2].map(
      (offset, axis) => this.#centre[axis] + offset / this.scale,
    );
  }

  #listen(signal) {
    const { canvas } = this;
    canvas.onpointerdown = (event) => {
      canvas.setPointerCapture(event.pointerId);
      this.#pointers.set(event.pointerId, event);
      const draws = this.#pointers.size === 1 && event.button === 0 && !this.#isSpaceDown && this.#options.isPainting();
      this.stroke = draws ? [this.#onImage(event)] : null; // A second finger turns a stroke into a pinch.
      this.redraw();
    };
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => {
      const { stroke } = this;
      this.#pointers.delete(event.pointerId);
      this.stroke = null;
      if (stroke && event.type === "pointerup") this.#options.onstroke(stroke);
      this.redraw();
    };
    canvas.onpointerleave = () => {
      this.cursor = null;
      this.redraw();
    };
    canvas.oncontextmenu = (event) => event.preventDefault(); // The right button pans.
    canvas.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        const pixels = event.deltaY * (event.deltaMode ? 30 : 1) * (event.ctrlKey ? 4 : 1); // A pinch on a touchpad comes with Ctrl.
        this.zoom(2 ** (-clamp(pixels, -300, 300) / 300), this.#onImage(event));
      },
      { passive: false },
    );
    canvas.onkeydown = (event) => {
      if (!ARROWS[event.key] || event.altKey) return;
      event.preventDefault();
      this.#pan(...ARROWS[event.key].map((sign) => sign * ARROW_STEP));
    };
    const noteSpace = (event) => {
      if (event.key !== " " || event.target.matches("input:not([type=range])")) return;
      this.#isSpaceDown = event.type === "keydown";
      if (canvas.matches(":hover, :focus")) event.preventDefault();
    };
    for (const kind of ["keydown", "keyup"]) addEventListener(kind, noteSpace, { signal });
    addEventListener("blur", () => (this.#isSpaceDown = false), { signal });
  }

  #move(event) {
    const before = this.#pointers.get(event.pointerId);
    if (this.stroke) {
      this.stroke.push(this.#onImage(event));
    } else if (before) {
      const other = [...this.#pointers.values()].find((each) => each !== before);
      const apart = (one) => Math.max(Math.hypot(one.clientX - other.clientX, one.clientY - other.clientY), 1);
      const { size } = this.#pointers;
      this.#pan((event.clientX - before.clientX) / size, (event.clientY - before.clientY) / size);
      if (other)
        this.zoom(
          apart(event) / apart(before),
          this.#onImage({ clientX: (event.clientX + other.clientX) / 2, clientY: (event.clientY + other.clientY) / 2 }),
        );
    }
    if (before) this.#pointers.set(event.pointerId, event);
    this.cursor = this.#onImage(event);
    this.redraw();
  }
}
