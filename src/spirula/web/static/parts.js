// The pieces that views share. Names and labels only ever become text nodes.

import { get, imageUrl } from "./api.js";
import { address } from "./route.js";

export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  made.append(...children.filter((child) => child != null && child !== false));
  return made;
}

export const percent = (share) => (share > 0.999 && share < 1 ? "99.9%" : `${(100 * share).toFixed(1)}%`);
export const counted = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
export const announce = (text) => (document.querySelector("#announcer").textContent = text);
export const pickButton = (text, kind = "button") =>
  element(kind, { onclick: () => document.querySelector("#file").click() }, text);

export const notice = (title, ...text) => element("div.notice", {}, element("h2", {}, title), element("p", {}, ...text));

export function failure({ message }) {
  const shown = notice("That did not work", `${message[0].toUpperCase()}${message.slice(1)}.`);
  shown.classList.add("error");
  return Object.assign(shown, { role: "alert" });
}

// A placeholder now, and the content or the error later.
export function eventually(placeholder, load) {
  const slot = element("div", { ariaBusy: "true" }, placeholder);
  load().catch(failure).then((content) => {
    slot.replaceChildren(content);
    slot.ariaBusy = "false";
  });
  return slot;
}

export const ghosts = (count) => element("div.grid", {}, ...Array.from({ length: count }, () => element("div.ghost.square")));

export function card(view, { id, name, path }, detail = path.split(/[\\/]/).at(-2)) {
  const picture = element("img.square", { src: imageUrl(id, 400), alt: "", loading: "lazy", draggable: false });
  picture.onerror = () => picture.replaceWith(element("div.square.missing", {}, "File not found"));
  const caption = element("div.caption", {}, element("span", {}, name), element("small", {}, detail));
  return element("a.card", { href: address(view, { id, name }), title: path }, picture, caption);
}

export function invitation(title, text) {
  const hint = element("span", {}, "or drop or paste one anywhere");
  const actions = element("div.actions", {}, pickButton("Choose an image", "button.primary"), hint);
  return element("section.invitation", {}, element("h1", {}, title), element("p", {}, text), actions);
}

export function collection(view, title, step) {
  const grid = element("div.grid");
  const more = element("button.more", {}, "Show more");
  async function extend() {
    more.disabled = true;
    const page = await get("images", { offset: grid.children.length, limit: step }).finally(() => (more.disabled = false));
    grid.append(...page.images.map((image) => card(view, image)));
    more.hidden = grid.children.length >= page.total;
    return page.total;
  }
  more.onclick = async () => {
    const first = grid.children.length;
    await extend().catch((problem) => more.replaceWith(failure(problem)));
    grid.children[first]?.focus();
  };
  const content = async () =>
    (await extend())
      ? element("div", {}, grid, more)
      : notice("The index is empty", "Add images with ", element("code", {}, "spirula index FOLDER"), ".");
  return element("section", {}, element("h2", {}, title), eventually(ghosts(12), content));
}
