// The subject's picture, on which a box can be drawn by pointer or by keyboard.

import { previewUrl } from "./api.js";
import { caption } from "./gallery.js";
import { button, clamp, element, pickButton, toast } from "./parts.js";
import { current, go } from "./route.js";

const LEAST_DRAG = 4; // pixels on the screen
const LEAST_SHARE = 0.05; // of a side, for a box that is resized by key
const STEPS = { ArrowLeft: [-0.05, 0], ArrowRight: [0.05, 0], ArrowUp: [0, -0.05], ArrowDown: [0, 0.05] };
const LONG = 3; // A picture whose sides differ by more than this scrolls along its length, so that it stays wide enough.

export function stage(subject, ...extras) {
  const { view, options } = current();
  const picture = element("img", { alt: subject.name, draggable: false });
  const frame = element("div.box");
  const area = element("div.stage.ghost", { tabIndex: 0, role: "application" }, picture, frame);
  const holder = element("div.holder", {}, area);
  area.ariaLabel = "Region. Arrow keys move the box, Shift resizes it, Enter uses it, Escape clears it.";
  picture.onload = () => {
    const ratio = picture.naturalWidth / picture.naturalHeight;
    area.style.setProperty("--ratio", ratio);
    area.classList.remove("ghost");
    holder.classList.toggle("wide", ratio > LONG);
    holder.classList.toggle("tall", ratio < 1 / LONG);
    if (given) holder.scrollTo(frame.offsetLeft - 20, frame.offsetTop - 20);
  };
  picture.onerror = () => (holder.hidden = true);
  previewUrl(subject).then((url) => (picture.src = url), picture.onerror);

  const given = subject.box?.split(",").map(Number);
  let box;
  let anchor;
  function draw(next) {
    box = next;
    frame.hidden = !box;
    if (box) frame.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((share) => `${100 * share}%`).join(" ");
  }
  const use = (chosen) => go(view, { ...options, box: chosen?.map((share) => Number(share.toFixed(5))).join() });
  function place({ clientX, clientY }) {
    const { left, top, width, height } = area.getBoundingClientRect();
    return [clamp((clientX - left) / width, 0, 1), clamp((clientY - top) / height, 0, 1)];
  }

  area.onpointerdown = (event) => {
    anchor = place(event);
    area.setPointerCapture(event.pointerId);
  };
  area.onpointermove = (event) => {
    if (!anchor) return;
    const [x, y] = place(event);
    draw([Math.min(x, anchor[0]), Math.min(y, anchor[1]), Math.max(x, anchor[0]), Math.max(y, anchor[1])]);
  };
  area.onpointercancel = () => {
    anchor = null;
    draw(given);
  };
  area.onpointerup = () => {
    anchor = null;
    if (!box || box === given) return;
    if (Math.min((box[2] - box[0]) * area.clientWidth, (box[3] - box[1]) * area.clientHeight) >= LEAST_DRAG)
      return use(box);
    toast("That box is too thin to use. Drag a larger one.");
    draw(given);
  };
  area.onkeydown = (event) => {
    if (event.key === "Enter") use(box);
    if (event.key === "Escape") given ? use(null) : draw(null);
    if (!STEPS[event.key] || event.altKey) return;
    event.preventDefault();
    draw(moved(box ?? [0.25, 0.25, 0.75, 0.75], STEPS[event.key], event.shiftKey));
  };
  draw(given);

  const actions = element(
    "div.actions",
    {},
    pickButton("Change"),
    given && button("Whole image", () => use(null)),
    ...extras,
  );
  return element("aside", {}, holder, caption(subject.name, "Drag a box to use a region"), actions);
}

function moved([left, top, right, bottom], [dx, dy], isResizing) {
  if (isResizing)
    return [left, top, clamp(right + dx, left + LEAST_SHARE, 1), clamp(bottom + dy, top + LEAST_SHARE, 1)];
  const [x, y] = [clamp(dx, -left, 1 - right), clamp(dy, -top, 1 - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}
