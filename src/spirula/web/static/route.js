// The address holds the view and its options, so that the back button and a reload return to the same place.

import { query } from "./api.js";

const LISTS = ["like", "avoid"];
const uploads = new Map(); // by number, since a file cannot be put in an address

export function current() {
  const [view, text] = location.hash.slice(1).split("?");
  const given = new URLSearchParams(text);
  const options = { ...Object.fromEntries(given), ...Object.fromEntries(LISTS.map((key) => [key, given.getAll(key)])) };
  const { path, upload, box } = options;
  const file = uploads.get(upload);
  const subject = path || file ? { path, upload, file, box, name: file?.name ?? path.split(/[\\/]/).at(-1) } : null;
  return { view, options, subject };
}

export function address(view, { file, name, ...options } = {}) {
  const text = String(query(options));
  return text ? `#${view}?${text}` : `#${view}`;
}

export function go(view, options) {
  location.hash = address(view, options);
}

export function keep(file) {
  const upload = String(Date.now());
  uploads.set(upload, file);
  return { upload };
}

// Lists arrive after the view has been shown, which is too late for the browser's own return to the scroll position.
history.scrollRestoration = "manual";
let wanted = null;
const scrollKey = () => `scroll-${history.state?.entry}`;

export function beginVisit() {
  if (!history.state?.entry) history.replaceState({ entry: `${Date.now()}-${Math.random()}` }, "");
  wanted = Number(sessionStorage.getItem(scrollKey()));
}

export function restoreScroll() {
  if (wanted === null) return;
  scrollTo(0, wanted);
  if (!document.querySelector("main [aria-busy=true]")) wanted = null;
}

const noteScroll = () => wanted === null && history.state?.entry && sessionStorage.setItem(scrollKey(), scrollY);
addEventListener("scroll", noteScroll, { passive: true });
addEventListener("click", noteScroll, { capture: true });
addEventListener("wheel", () => (wanted = null), { passive: true });
