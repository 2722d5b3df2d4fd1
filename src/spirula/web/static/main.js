// Show the view that the address names, and take images from anywhere on the page.

import { get } from "./api.js";
import { classify } from "./classify.js";
import { counted, failure } from "./parts.js";
import { current, go, keep } from "./route.js";
import { duplicates, search } from "./search.js";

const VIEWS = { search, classify, duplicates };
const main = document.querySelector("main");
const picker = document.querySelector("#file");
const info = await get("info").catch((problem) => main.replaceChildren(failure(problem)));
const home = info?.index ? "search" : "classify";

function show(event) {
  const { view, subject } = current();
  const name = Object.hasOwn(VIEWS, view) ? view : home;
  const wasOnStage = document.activeElement.matches(".stage");
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.dataset.view === name ? "page" : null;
  document.title = [subject?.name, name[0].toUpperCase() + name.slice(1), "Spirula"].filter(Boolean).join(" · ");
  main.replaceChildren(VIEWS[name](info, subject));
  if (event) ((wasOnStage && main.querySelector(".stage")) || main).focus({ preventScroll: true });
  scrollTo(0, 0);
}

function take(file) {
  if (file) go(current().view === "classify" ? "classify" : home, keep(file));
  picker.value = "";
}

function drag(event) {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type === "drop") take(event.dataTransfer.files[0]);
}

if (info) {
  const facts = [info.demo && "Demo", info.index && counted(info.index.images, "image"), info.model && counted(info.model.classes.length, "texture")];
  document.querySelector("#summary").textContent = facts.filter(Boolean).join(" · ");
  picker.onchange = () => take(picker.files[0]);
  addEventListener("paste", (event) => take(event.clipboardData.files[0]));
  for (const kind of ["dragover", "dragleave", "drop"]) addEventListener(kind, drag);
  addEventListener("hashchange", show);
  show();
}
