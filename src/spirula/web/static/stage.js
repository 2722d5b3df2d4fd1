// The subject's picture, on which a box can be drawn by pointer or by keyboard.

import { previewUrl } from "./api.js";
import { element, pickButton } from "./parts.js";
import { go } from "./route.js";

const SMALLEST = 0.04;
const STEPS = { ArrowLeft: [-0.05, 0], ArrowRight: [0.05, 0], ArrowUp: [0, -0.05], ArrowDown: [0, 0.05] };
const clamp = (value, low = 0, high = 1) => Math.min(Math.max(value, low), high);

export function stage(view, subject, ...extras) {
  const picture = element("img", { alt: subject.name ?? "", draggable: false });
  const frame = element("div.box");
  const area = element("div.stage.ghost", { tabIndex: 0, role: "application" }, picture, frame);
  area.ariaLabel = "Region. Arrow keys move the box, Shift resizes it, Enter uses it, Escape clears it.";
  picture.onload = () => area.classList.remove("ghost");
  picture.onerror = () => (area.hidden = true);
  previewUrl(subject).then((url) => (picture.src = url), picture.onerror);

  const given = subject.box?.split(",").map(Number);
  let box;
  let anchor;
  function draw(next) {
    box = next;
    frame.hidden = !box;
    if (box) frame.style.inset = [box[1], 1 - box[2], 1 - box[3], box[0]].map((share) => `${100 * share}%`).join(" ");
  }
  const use = (chosen) => go(view, { ...subject, box: chosen?.map((share) => share.toFixed(3)).join() });
  function place({ clientX, clientY }) {
    const { left, top, width, height } = area.getBoundingClientRect();
    return [clamp((clientX - left) / width), clamp((clientY - top) / height)];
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
  area.onpointerup = area.onpointercancel = () => {
    anchor = null;
    if (box && Math.min(box[2] - box[0], box[3] - box[1]) > SMALLEST) use(box);
    else draw(given);
  };
  area.onkeydown = (event) => {
    if (event.key === "Enter") use(box);
    if (event.key === "Escape") given ? use(null) : draw(null);
    if (!STEPS[event.key] || event.altKey) return;
    event.preventDefault();
    draw(moved(box ?? [0.25, 0.25, 0.75, 0.75], STEPS[event.key], event.shiftKey));
  };
  draw(given);

  const whole = given && element("button", { onclick: () => use(null) }, "Whole image");
  const caption = element("div.caption", {}, element("span", {}, subject.name), element("small", {}, "Drag a box to use a region"));
  return element("aside", {}, area, caption, element("div.actions", {}, pickButton("Change"), whole, ...extras));
}

function moved([left, top, right, bottom], [dx, dy], resizing) {
  if (resizing) return [left, top, clamp(right + dx, left + 2 * SMALLEST), clamp(bottom + dy, top + 2 * SMALLEST)];
  const [x, y] = [clamp(dx, -left, 1 - right), clamp(dy, -top, 1 - bottom)];
  return [left + x, top + y, right + x, bottom + y];
}
