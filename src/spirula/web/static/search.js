// Searching, and the duplicates.

import { get, post } from "./api.js";
import { announce, card, collection, counted, element, eventually, ghosts, invitation, notice } from "./parts.js";
import { address } from "./route.js";
import { stage } from "./stage.js";

const noIndex = () =>
  notice("No index is open", "Make one with ", element("code", {}, "spirula index FOLDER"), ", then start the server with ",
    element("code", {}, "--index FILE"), ".");

export function search(info, subject) {
  if (!info.index) return noIndex();
  if (!subject) {
    const text = "Search by colour, texture and shape. Your images stay on the machine that runs Spirula.";
    return element("div", {}, invitation("Find images that look alike", text), collection("search", "Or start from the collection", 60));
  }
  const results = eventually(ghosts(12), async () => {
    const { hits } = await post("search", subject, { k: 48 });
    announce(counted(hits.length, "result"));
    return element("div.grid.results", {}, ...hits.map((hit) => card("search", hit, `distance ${hit.distance.toFixed(3)}`)));
  });
  const other = info.model && element("a.button", { href: address("classify", subject) }, "Classify");
  const title = element("h1.small", {}, subject.box ? "Most like this region" : "Most like this image");
  return element("div.split", {}, stage("search", subject, other), element("section", {}, title, results));
}

const copyDetail = ({ width, height, summary }) => `${width} × ${height} · ${summary}`;

export function duplicates(info) {
  if (!info.index) return noIndex();
  const groups = eventually(element("div", {}, element("p", {}, "Comparing the images…"), ghosts(6)), async () => {
    const found = (await get("duplicates")).groups;
    announce(counted(found.length, "group"));
    if (!found.length) return notice("No duplicates", "No image in the index is a copy of another.");
    const rows = found.map((group) => element("div.grid.group", {}, ...group.map((image) => card("search", image, copyDetail(image)))));
    const text = `${counted(found.length, "group")} of copies. The first of each is the best to keep.`;
    return element("div", {}, element("p", {}, text), element("div.groups", {}, ...rows));
  });
  return element("section", {}, element("h1.small", {}, "Duplicates"), groups);
}
