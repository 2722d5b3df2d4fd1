// The label, its rivals, and the map.

import { post } from "./api.js";
import { announce, collection, element, eventually, invitation, notice, percent } from "./parts.js";
import { address } from "./route.js";
import { stage } from "./stage.js";

const RIVALS = 5;

export function classify(info, subject) {
  if (!info.model) {
    return notice("No model is open", "Train one with ", element("code", {}, "spirula train FOLDER -o FILE"),
      ", then start the server with ", element("code", {}, "--model FILE"), ".");
  }
  if (!subject) {
    const { classes } = info.model;
    const names = classes.slice(0, 8).join(", ") + (classes.length > 8 ? ` and ${classes.length - 8} more` : "");
    return element("div", {}, invitation("Name a texture", `This model knows ${names}.`),
      info.index && collection("classify", "Or try one from the collection", 12));
  }
  const mapped = () => eventually(element("div.ghost.panel"), async () => map(await post("map", subject)));
  // A model that learnt from marks labels pixels, and has no verdict on the whole.
  const answer = info.model.kind === "pixel model" ? mapped() : eventually(element("div.ghost.panel"), async () =>
    element("div", {}, verdict(await post("classify", subject)), mapped()));
  const other = info.index && element("a.button", { href: address("search", subject) }, "Find similar");
  return element("div.split", {}, stage("classify", subject, other), answer);
}

function verdict({ label, confidence, unknown, explanation, scores }) {
  const title = unknown ? "Unknown" : String(label);
  const detail = unknown ? `As a whole, ${explanation}. The nearest is ${label}.` : `${percent(confidence)} confident`;
  announce(`${title}. ${detail}`);
  const rows = scores.slice(0, RIVALS).map((each) => bar(each.label, each.probability));
  return element(`section.panel.verdict${unknown ? ".unknown" : ""}`, {},
    element("div", {}, element("h1", {}, title), element("p", {}, detail)), element("ul.bars", {}, ...rows));
}

function map({ overlay, shares }) {
  const rows = shares.map((each) => bar(each.label ?? "unknown", each.share, each.color));
  const legend = element("div", {}, element("h2", {}, "Texture map"),
    element("p", {}, "Shares of the area"), element("ul.bars", {}, ...rows));
  return element("section.panel.map", {}, element("img", { src: overlay, alt: "The image, coloured by class" }), legend);
}

function bar(label, share, color) {
  const fill = element("i");
  Object.assign(fill.style, { width: `${100 * share}%`, background: color ?? "" });
  return element("li", {}, element("span", {}, String(label)), element("b", {}, percent(share)), element("div", {}, fill));
}
