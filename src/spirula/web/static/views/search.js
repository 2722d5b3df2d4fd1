// Search by examples, or find where a piece occurs.

import { ask, url } from "../api.js";
import { card, collection, folderFilter, folderOf, thumbnail } from "../gallery.js";
import { live } from "../live.js";
import { announce, code, counted, element, ghosts, invitation, notice, picture } from "../parts.js";
import { address } from "../route.js";
import { server } from "../server.js";
import { stage } from "../stage.js";

const RESULTS = 48;

export function search({ signal, subject, options }) {
  if (!subject) {
    const text = "Search by colour, texture and shape. Your images stay on the machine that runs Spirula.";
    return element(
      "div",
      {},
      invitation("Find images that look alike", text),
      collection(signal, "search", "Or start from the collection"),
    );
  }
  const isFinding = options.mode === "find";
  const { folder, like, avoid } = options;
  const results =
    isFinding && !server.info.index.details
      ? notice("This index cannot find pieces", "Make one with ", code("spirula index FOLDER --details"), ".")
      : live(signal, {
          placeholder: ghosts(12),
          load: () =>
            isFinding
              ? ask("find", subject, { k: RESULTS, folder })
              : ask("search", subject, { k: RESULTS, folder, like, avoid }),
          render: ({ hits }) => {
            announce(counted(hits.length, "result"));
            return isFinding ? finds(hits, folder) : likenesses(hits, options);
          },
          on: (info) => info.index.edition,
        });

  const part = subject.box ? "region" : "image";
  const tab = (mode, text) =>
    element(
      "a",
      { href: address("search", { ...options, mode }), ariaCurrent: Boolean(mode) === isFinding ? "page" : null },
      text,
    );
  const { model, workbench } = server.info;
  const canClassify = (model && model.kind !== "inspector") || workbench;
  const sidebar = stage(
    subject,
    canClassify && element("a.button", { href: address("classify", subject) }, "Classify"),
  );
  if (!isFinding) sidebar.append(...examples("More like", "like", options), ...examples("Not like", "avoid", options));
  return element(
    "div.split",
    {},
    sidebar,
    element(
      "section",
      {},
      element(
        "div.bar",
        {},
        element(
          "nav.tabs",
          { ariaLabel: "Kinds of search" },
          tab(null, "Similar images"),
          tab("find", "Find this piece"),
        ),
        folderFilter(signal),
      ),
      element("h1.small", {}, isFinding ? `Images that hold this ${part}` : `Most like this ${part}`),
      results,
    ),
  );
}

// The order comes from re-ranking, so the distances need not rise. They would only mislead, and the rank is shown instead.
function likenesses(hits, options) {
  function vote(text, list, other, { path, name }) {
    const changed = {
      [list]: [...new Set([...options[list], path])],
      [other]: options[other].filter((each) => each !== path),
    };
    return element(
      "a.button",
      { href: address("search", { ...options, ...changed }), ariaLabel: `${text}: ${name}` },
      text,
    );
  }
  const shown = hits.filter(({ path }) => !options.avoid.includes(path));
  return element(
    "div.grid.results",
    {},
    shown.map((hit, place) =>
      element(
        "div.hit",
        {},
        card(
          address("search", { path: hit.path, folder: options.folder }),
          hit,
          `${place + 1} · ${folderOf(hit.path)}`,
        ),
        element("div.votes", {}, vote("More like this", "like", "avoid", hit), vote("Not this", "avoid", "like", hit)),
      ),
    ),
  );
}

function examples(title, list, options) {
  const links = options[list].map((path) => {
    const href = address("search", { ...options, [list]: options[list].filter((each) => each !== path) });
    return element("a.chip.sampled", { href, title: path }, thumbnail(path), element("small", {}, "Remove"));
  });
  return links.length ? [element("h3", {}, title), element("div.chips", {}, links)] : [];
}

function finds(hits, folder) {
  if (!hits.length)
    return notice(
      "Not found",
      "No image holds this piece. It needs some detail, and must be from half to twice its size there.",
    );
  return element(
    "div.grid.results",
    {},
    hits.map((hit) => {
      const {
        path,
        width,
        height,
        box: [left, top, right, bottom],
      } = hit;
      const frame = element("div.box");
      frame.style.inset = [top / height, 1 - right / width, 1 - bottom / height, left / width]
        .map((share) => `${100 * share}%`)
        .join(" ");
      const boxed = element("div.boxed", {}, picture(url("image", { path, size: 400 })), frame);
      boxed.style.setProperty("--ratio", width / height);
      const detail = `${right - left} × ${bottom - top} at ${left}, ${top}`;
      return card(address("search", { path, folder }), hit, detail, element("div.square.centred", {}, boxed));
    }),
  );
}
