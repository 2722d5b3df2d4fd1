// Images as a grid of cards, a page at a time.

import { get, url } from "./api.js";
import { live } from "./live.js";
import { clamp, code, counted, element, fill, ghosts, notice, number, picture } from "./parts.js";
import { address, current, go } from "./route.js";

export const PAGE_SIZE = 120;

export const thumbnail = (path) => picture(url("image", { path, size: 400 }), "img.square");
export const folderOf = (path) => path.split(/[\\/]/).at(-2);
export const caption = (name, ...detail) =>
  element("div.caption", {}, element("span", {}, name), element("small", {}, ...detail));

export const card = (href, { name, path }, detail = folderOf(path), shown = thumbnail(path)) =>
  element("a.card", { href, title: path }, shown, caption(name, detail));

// The page that the address names. One past the end, as after images were removed, becomes the last.
export async function loadPage(name, parameters, size = PAGE_SIZE) {
  const load = async (page) => ({
    page,
    ...(await get(name, { ...parameters, offset: (page - 1) * size, limit: size })),
  });
  const found = await load(wantedPage());
  return found.total && !found.images.length ? load(Math.ceil(found.total / size)) : found;
}

export const wantedPage = () => clamp(Math.trunc(Number(current().options.page)) || 1, 1, 1e9);

export function pager({ page, total }, size = PAGE_SIZE) {
  const last = Math.ceil(total / size);
  if (last < 2) return null;
  const { view, options } = current();
  const link = (text, to) =>
    element("a.button", to >= 1 && to <= last ? { href: address(view, { ...options, page: to }) } : {}, text);
  const field = element("input", { type: "number", min: 1, max: last, value: page, ariaLabel: "Page" });
  field.onchange = () => go(view, { ...options, page: clamp(Math.trunc(field.value), 1, last) });
  return element(
    "div.pager",
    {},
    link("Previous", page - 1),
    element("span", {}, "Page ", field, ` of ${number(last)}`),
    link("Next", page + 1),
  );
}

// A list of the indexed folders, which limits the view to the chosen one.
export function folderFilter(signal) {
  const { view, options } = current();
  function render({ folders }) {
    if (folders.length < 2 && !options.folder) return null;
    const outermost = (path) => folders.find((each) => path.startsWith(each.path)).path;
    const shortened = (path) => path.slice(outermost(path).search(/[^\\/]*$/));
    const list = element("select", { ariaLabel: "Folder" });
    list.onchange = () => go(view, { ...options, page: null, folder: list.value || null });
    return fill(
      list,
      new Option("All folders", ""),
      folders.map(
        ({ path, images }) =>
          new Option(`${shortened(path)} (${number(images)})`, path, false, path === options.folder),
      ),
    );
  }
  return live(signal, {
    load: () => get("folders").catch(() => ({ folders: [] })),
    render,
    on: (info) => info.index.edition,
  });
}

export function collection(signal, view, title) {
  const { folder } = current().options;
  function render(found) {
    if (!found.total) return notice("The index is empty", "Add images with ", code("spirula index FOLDER"), ".");
    const cards = found.images.map((image) => card(address(view, { path: image.path, folder }), image));
    return [element("p.count", {}, counted(found.total, "image")), element("div.grid", {}, cards), pager(found)];
  }
  const load = () => loadPage("images", { folder });
  const list = live(signal, { placeholder: ghosts(12), load, render, on: (info) => info.index.edition });
  return element("section", {}, element("div.bar", {}, element("h2", {}, title), folderFilter(signal)), list);
}
