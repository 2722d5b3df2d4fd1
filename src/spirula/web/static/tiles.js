// A layer of a large picture, loaded tile by tile, from the middle of the view outwards.

import { request } from "./api.js";

const CACHED_PIXELS = 1 << 26;

export class TileLayer {
  version = 0; // Tiles of an older version are shown until they have been replaced.
  missing = 0; // the tiles in view that have yet to come
  #cache = new Map(); // in the order of their last use
  #pixels = 0;
  #loading = new Set();
  #failed = new Set();
  #options;

  // At level n the picture is shrunk 2 ** n times. `side(level)` is the side of its tiles, in the image's own pixels.
  // `address` takes {column, row, level}. At most `parallel` tiles are asked for at once.
  constructor(options) {
    this.#options = options;
  }

  renew() {
    this.version += 1;
    this.#failed.clear();
  }

  // Draw what has arrived of the part `view` of the image, and ask for the rest.
  draw(context, view, level) {
    const tiles = this.#tilesIn(view, level);
    for (const tile of tiles) {
      const cached = this.#cache.get(tile.key);
      if (!cached) continue;
      this.#cache.delete(tile.key);
      this.#cache.set(tile.key, cached);
      drawWithoutSeams(context, cached.bitmap, tile.box);
    }
    return tiles;
  }

  load(tiles) {
    const wanted = tiles.filter(({ key, level }) => {
      const cached = this.#cache.get(key);
      return !this.#failed.has(key) && !(cached?.version === this.version && cached.level <= level);
    });
    this.missing = wanted.length;
    for (const tile of wanted.sort((one, other) => one.distance - other.distance)) {
      if (this.#loading.size >= this.#options.parallel) break;
      if (!this.#loading.has(tile.key)) this.#fetch(tile);
    }
  }

  #tilesIn({ left, top, right, bottom }, level) {
    const { width, height } = this.#options;
    const side = this.#options.side(level);
    const tiles = [];
    for (let row = Math.max(Math.floor(top / side), 0); row * side < Math.min(bottom, height); row++) {
      for (let column = Math.max(Math.floor(left / side), 0); column * side < Math.min(right, width); column++) {
        const box = [
          column * side,
          row * side,
          Math.min((column + 1) * side, width),
          Math.min((row + 1) * side, height),
        ];
        const distance = Math.hypot(box[0] + box[2] - left - right, box[1] + box[3] - top - bottom);
        tiles.push({ key: `${side}/${column}/${row}`, column, row, level, box, distance });
      }
    }
    return tiles;
  }

  async #fetch({ key, column, row, level }) {
    const { version } = this;
    this.#loading.add(key);
    try {
      const response = await request(this.#options.address({ column, row, level, version }));
      this.#store(key, { bitmap: await createImageBitmap(await response.blob()), level, version });
    } catch (problem) {
      if (version === this.version) {
        this.#failed.add(key);
        this.#options.onfault(problem);
      }
    }
    this.#loading.delete(key);
    this.#options.onload();
  }

  #store(key, tile) {
    this.#forget(key);
    this.#cache.set(key, tile);
    this.#pixels += tile.bitmap.width * tile.bitmap.height;
    while (this.#pixels > CACHED_PIXELS) this.#forget(this.#cache.keys().next().value);
  }

  #forget(key) {
    const bitmap = this.#cache.get(key)?.bitmap;
    if (!bitmap) return;
    this.#pixels -= bitmap.width * bitmap.height;
    this.#cache.delete(key);
    bitmap.close();
  }
}

// Tiles that meet within a pixel of the screen would show a line there, so their corners are rounded to whole pixels.
function drawWithoutSeams(context, bitmap, box) {
  const transform = context.getTransform();
  const [left, top, right, bottom] = box.map((value, place) =>
    Math.round(value * transform.a + (place % 2 ? transform.f : transform.e)),
  );
  context.resetTransform();
  context.drawImage(bitmap, left, top, right - left, bottom - top);
  context.setTransform(transform);
}
