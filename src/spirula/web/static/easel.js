// The viewer with its three layers: the image, the map, and the strokes.

import { escapePath, url } from "./api.js";
import { unsaved } from "./outbox.js";
import { clamp } from "./parts.js";
import { TileLayer } from "./tiles.js";
import { Viewer } from "./viewer.js";

const ERASER_COLOR = "#fff8";

export class Easel {
  #image;
  #areas = [];
  #pictureLayer;
  #mapLayer;
  #options;

  // `brush` is read at every frame: its `tool`, `radius` on the screen, `color`, and the map's `opacity`.
  constructor(signal, image, options) {
    const { path, width, height } = (this.#image = image);
    this.#options = options;
    this.viewer = new Viewer(signal, {
      width,
      height,
      storageKey: `view-${width}x${height}-${path}`,
      isPainting: () => options.brush.tool !== "pan",
      onstroke: (points) => options.onstroke(points, this.#radius),
      draw: (context, view) => this.#draw(context, view),
    });
    const layer = (name, side, parallel) =>
      new TileLayer({
        width,
        height,
        side,
        parallel,
        address: (tile) => url(name, { path, ...tile }),
        onload: () => this.viewer.redraw(),
        onfault: options.onfault,
      });
    this.#pictureLayer = layer("paint/tile", (level) => image.tile * 2 ** level, 2);
    this.#mapLayer = layer("paint/map", () => image.map_tile, 2);
    this.show(image, true);
  }

  // `image` is the server's account of it. With `isNew`, the map is asked for again.
  show(image, isNew) {
    this.#image = image;
    this.#areas = image.strokes.features.map(({ geometry, properties }) => {
      const outline = new Path2D();
      for (const ring of geometry.coordinates.flat()) trace(outline, ring);
      return { outline, color: `rgb(${properties.classification.color})` };
    });
    if (isNew) this.#mapLayer.renew();
    this.viewer.redraw();
  }

  retry() {
    this.#pictureLayer.renew();
    this.#mapLayer.renew();
  }

  get #radius() {
    return clamp(this.#options.brush.radius / this.viewer.scale, 1, 1e5);
  }

  #draw(context, view) {
    const { width, height, tile, classes } = this.#image;
    const { brush } = this.#options;
    const coarsest = Math.max(Math.ceil(Math.log2(Math.max(width, height) / tile)), 0);
    const level = clamp(Math.floor(0.3 - Math.log2(this.viewer.scale * devicePixelRatio)), 0, coarsest);

    // Coarser tiles stand in for those that have not arrived. The coarsest is loaded first, so something always shows.
    context.imageSmoothingEnabled = this.viewer.scale < 3;
    const drawn = [];
    for (let each = coarsest; each >= level; each--) drawn.push(this.#pictureLayer.draw(context, view, each));
    this.#pictureLayer.load([...drawn[0].map((each) => ({ ...each, distance: -1 })), ...drawn.at(-1)]);

    const hasMap = classes.length > 1 && brush.opacity > 0;
    if (hasMap) {
      Object.assign(context, { imageSmoothingEnabled: false, globalAlpha: brush.opacity });
      const tiles = this.#mapLayer.draw(context, view, level);
      // The image itself comes first, and no tile is mapped for strokes that are about to be outdated.
      if (!this.#pictureLayer.missing && !unsaved.size) this.#mapLayer.load(tiles);
    }
    this.#options.onprogress(hasMap ? this.#mapLayer.missing : 0);
    context.globalAlpha = 1;
    this.#drawStrokes(context);
  }

  #drawStrokes(context) {
    const { brush } = this.#options;
    const { stroke, cursor, scale } = this.viewer;
    Object.assign(context, { lineCap: "round", lineJoin: "round", lineWidth: 1 / scale, strokeStyle: "#000a" });
    for (const { outline, color } of this.#areas) {
      context.fillStyle = color;
      context.fill(outline, "evenodd");
      context.stroke(outline);
    }
    const fresh = [...unsaved].filter(({ path }) => path === escapePath(this.#image.path));
    if (stroke)
      fresh.push({ points: stroke, radius: this.#radius, color: brush.tool === "brush" ? brush.color : null });
    for (const { points, radius, color } of fresh) {
      Object.assign(context, { lineWidth: 2 * radius, strokeStyle: color ?? ERASER_COLOR });
      context.stroke(trace(new Path2D(), [...points, points.at(-1).map((value) => value + 0.01)])); // so that a dot shows
    }
    if (!cursor || brush.tool === "pan") return;
    const ring = new Path2D();
    ring.arc(...cursor, this.#radius, 0, 2 * Math.PI);
    for (const [strokeStyle, pixels] of [
      ["#000", 3],
      ["#fff", 1.5],
    ]) {
      Object.assign(context, { strokeStyle, lineWidth: pixels / scale });
      context.stroke(ring);
    }
  }
}

function trace(outline, points) {
  outline.moveTo(...points[0]);
  for (const point of points) outline.lineTo(...point);
  return outline;
}
