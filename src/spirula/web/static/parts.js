// The small pieces that views share. Names and labels only ever become text nodes.

import { request } from "./api.js";

export function element(name, properties = {}, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = Object.assign(document.createElement(tag), properties);
  made.classList.add(...classes);
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter((child) => child || child === 0));
  return parent;
}

export const percent = (share) => (share > 0.999 && share < 1 ? "99.9%" : `${(100 * share).toFixed(1)}%`);
export const number = (count) => count.toLocaleString("en");
export const counted = (count, noun, plural = `${noun}s`) => `${number(count)} ${count === 1 ? noun : plural}`;
export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

// A message that starts with a file's name keeps that name's case.
export const sentence = (text) => `${text.replace(/^[a-z]+(?= )/, (word) => word[0].toUpperCase() + word.slice(1))}.`;

export const announce = (text) => (document.querySelector("#announcer").textContent = text);
export const code = (text) => element("code", {}, text);
export const key = (text) => element("kbd", {}, text);
export const button = (text, onclick, kind = "button") => element(kind, { onclick, type: "button" }, text);
export const pickButton = (text, kind) => button(text, () => document.querySelector("#file").click(), kind);
export const notice = (title, ...text) =>
  element("div.notice", {}, element("h2", {}, title), element("p", {}, ...text));
export const ghosts = (count) =>
  element(
    "div.grid",
    {},
    Array.from({ length: count }, () => element("div.ghost.square")),
  );

export function failure({ message }) {
  const shown = notice("That did not work", sentence(message));
  shown.classList.add("error");
  return Object.assign(shown, { role: "alert" });
}

export function toast(text) {
  const shown = element("div.toast", { role: "alert" }, text);
  document.querySelector("#toasts").replaceChildren(shown);
  setTimeout(() => shown.remove(), 4000 + 50 * text.length);
}

export const complain = ({ message }) => toast(sentence(message));

export function invitation(title, text) {
  const hint = element("span", {}, "or drop or paste one anywhere");
  const actions = element("div.actions", {}, pickButton("Choose an image", "button.primary"), hint);
  return element("section.invitation", {}, element("h1", {}, title), element("p", {}, text), actions);
}

export function meter(share, color = "") {
  const filled = element("i");
  Object.assign(filled.style, { width: `${100 * share}%`, background: color });
  return element("div.meter", {}, filled);
}

export const bars = (rows) =>
  element(
    "ul.bars",
    {},
    rows.map(({ label, share, color }) =>
      element(
        "li",
        {},
        element("span", {}, `${label ?? "unknown"}`),
        element("b", {}, percent(share)),
        meter(share, color),
      ),
    ),
  );

// The progress of one of the server's jobs, or its fault.
export function jobStatus({ busy, activity, done, total, error }, usualActivity) {
  if (!busy) return error && element("p.alarm", { role: "alert" }, sentence(error));
  const text = total ? `${activity}: ${number(done)} of ${number(total)}` : `${usualActivity}…`;
  return element(
    "div.job",
    {},
    element("small", {}, text),
    element("progress", total ? { value: done, max: total } : {}),
  );
}

// A few lines that unfold, or nothing if there are none.
export const folded = (title, lines) =>
  lines.length > 0 &&
  element(
    "details",
    {},
    element("summary", {}, title),
    lines.map((line) => element("p", {}, line)),
  );

export const unusable = ({ count, first }) => folded(`${counted(count, "image")} cannot be used`, first);
export const unusableTag = (problem) => problem && element("b.tag.bad", { title: problem }, "cannot be used");

export function dialog(title, ...content) {
  const shown = element("dialog", { ariaLabel: title, onclose: () => shown.remove() });
  shown.addEventListener("click", (event) => event.target === shown && shown.close());
  const head = element(
    "div.bar",
    {},
    element("h2", {}, title),
    button("Close", () => shown.close()),
  );
  document.querySelector("main").append(fill(shown, element("div", {}, head, ...content)));
  shown.showModal();
}

// A table that the server has made goes to the browser's downloads.
export function downloadButton(text, respond, kind) {
  async function download() {
    const response = await respond();
    const name = response.headers.get("content-disposition").split('"')[1];
    element("a", { href: URL.createObjectURL(await response.blob()), download: name }).click();
  }
  const made = button(
    text,
    async () => {
      made.disabled = true;
      await download().catch(complain);
      made.disabled = false;
    },
    kind,
  );
  return made;
}

// An <img> does not say why it has failed, so its address is asked again for the cause.
export function picture(source, kind = "img") {
  const shown = element(kind, { loading: "lazy", src: source, alt: "", draggable: false });
  shown.onerror = async () => {
    const problem = await request(source).then(
      () => null,
      (cause) => cause,
    );
    const brief =
      problem?.status === 404 ? "File not found" : problem?.status ? "Cannot be shown" : "No answer from the server";
    shown.replaceWith(element("div.square.missing", { title: problem?.message ?? "" }, brief));
  };
  return shown;
}

// `actions` maps keys, such as "a" or "Ctrl+z", to functions. Keys are ignored while the user types in a field.
export function shortcuts(signal, actions) {
  function press(event) {
    const { target, ctrlKey, metaKey, shiftKey, altKey } = event;
    const isTyping = target.matches("input:not([type=range], [type=checkbox]), select");
    const isPressing = target.matches("button, a, summary") && ["Enter", " "].includes(event.key);
    if (isTyping || isPressing || altKey || event.defaultPrevented || document.querySelector("dialog")) return;
    // Digits go by their place on the keyboard, since some layouts need Shift for them.
    const name = event.code.match(/^Digit(\d)$/)?.[1] ?? (event.key.length === 1 ? event.key.toLowerCase() : event.key);
    const action = actions[ctrlKey || metaKey ? `Ctrl+${shiftKey ? "Shift+" : ""}${name}` : name];
    if (!action) return;
    event.preventDefault();
    action();
  }
  addEventListener("keydown", press, { signal });
}

export const digitKeys = (action) =>
  Object.fromEntries(Array.from({ length: 10 }, (_, place) => [(place + 1) % 10, () => action(place)]));
