// Copies side by side, and the list of those to remove. Nothing is ever deleted from here.

import { escapePath, get, sendJson, url } from "../api.js";
import { pager, wantedPage } from "../gallery.js";
import { following, live } from "../live.js";
import {
  announce,
  button,
  counted,
  dialog,
  downloadButton,
  element,
  fill,
  ghosts,
  jobStatus,
  notice,
  number,
  picture,
  toast,
} from "../parts.js";
import { address } from "../route.js";

const GROUPS_A_PAGE = 30;

// By default the first of a group is kept. The browser remembers where the user has chosen otherwise.
const storageKey = (group) =>
  `kept-${group
    .map(({ path }) => path)
    .sort()
    .join("\n")}`;
const keptOf = (group) => new Set(JSON.parse(localStorage.getItem(storageKey(group))) ?? [group[0].path]);

function removalsOf(group) {
  const kept = keptOf(group);
  return group.filter(({ path }) => !kept.has(path));
}

export function duplicates({ signal }) {
  const progress = following(
    signal,
    (info) => info.survey ?? [],
    ([activity, done, total]) => jobStatus({ busy: true, activity, done, total }, "Comparing the images"),
  );
  const list = live(signal, {
    placeholder: [progress, ghosts(6)],
    load: () => get("duplicates", {}, signal),
    render,
    on: (info) => info.index.edition,
  });
  return element("section", {}, element("h1.small", {}, "Duplicates"), list);
}

function render({ groups }) {
  announce(counted(groups.length, "group"));
  if (!groups.length) return notice("No duplicates", "No image in the index is a copy of another.");
  const tally = element("p", { role: "status" });
  function count() {
    const removals = groups.flatMap(removalsOf);
    const total = removals.reduce((sum, { bytes }) => sum + bytes, 0);
    const size = total < 1e6 ? `${Math.ceil(total / 1e3)} kB` : `${number(Math.round(total / 1e6))} MB`;
    fill(
      tally,
      `${counted(groups.length, "group")} of copies, with ${counted(removals.length, "file")} (${size}) on the list to remove. `,
      "Spirula deletes nothing itself.",
    );
  }
  count();
  const exported = () =>
    sendJson("duplicates/export", { paths: groups.flatMap(removalsOf).map(({ path }) => escapePath(path)) });
  const page = Math.min(wantedPage(), Math.ceil(groups.length / GROUPS_A_PAGE));
  return [
    element("div.bar", {}, tally, downloadButton("Download the list to remove", exported, "button.primary")),
    element(
      "div.groups",
      {},
      groups.slice((page - 1) * GROUPS_A_PAGE, page * GROUPS_A_PAGE).map((group) => groupPanel(group, count)),
    ),
    pager({ page, total: groups.length }, GROUPS_A_PAGE),
  ];
}

function groupPanel(group, onchange) {
  function choice({ path }) {
    const box = element("input", { type: "checkbox", checked: !keptOf(group).has(path) });
    box.onchange = () => {
      const kept = keptOf(group);
      box.checked ? kept.delete(path) : kept.add(path);
      if (!kept.size) {
        box.checked = false;
        return toast("Keep at least one file of each picture: clear the box of another first.");
      }
      localStorage.setItem(storageKey(group), JSON.stringify([...kept]));
      onchange();
    };
    return element("label", {}, box, " Remove");
  }
  const copies = group.map((copy) =>
    element(
      "div.copy",
      {},
      element(
        "a.card",
        { href: address("search", { path: copy.path }), ariaLabel: copy.name },
        picture(url("image", { path: copy.path, size: 500 }), "img.square.whole"),
      ),
      choice(copy),
      facts(copy),
    ),
  );
  const large = () =>
    group.map((copy) =>
      element("div.copy", {}, picture(url("image", { path: copy.path, size: 1600 }), "img.large"), facts(copy)),
    );
  const compare = button("Compare", () => dialog("Side by side", element("div.comparison", {}, large())));
  return element("div.group", {}, element("div.copies", {}, copies), compare);
}

function facts({ path, width, height, bytes, differences, identical_to: twin }) {
  const how = [differences.join(", "), twin && `identical to ${twin}`].filter(Boolean).join("; ") || "best to keep";
  const breakable = (text) => text.split(/(?<=[\\/])/).flatMap((part) => [part, element("wbr")]);
  return element(
    "div.facts",
    {},
    element("span.path", {}, breakable(path)),
    element("small", {}, `${width} × ${height} · ${number(bytes)} bytes`),
    element("small.path", {}, breakable(how)),
  );
}
