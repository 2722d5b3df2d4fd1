// The label of one image, its rivals, and its map.

import { ask } from "../api.js";
import { collection } from "../gallery.js";
import { live } from "../live.js";
import { announce, bars, code, element, invitation, notice, percent } from "../parts.js";
import { address } from "../route.js";
import { server } from "../server.js";
import { stage } from "../stage.js";

const RIVALS = 5;
const NAMED_CLASSES = 8;

export function classify({ signal, subject }) {
  const { index, workbench } = server.info;
  const model = server.info.model?.kind === "inspector" ? null : server.info.model;
  if (!model && !workbench) {
    return notice(
      "No model is open",
      "Train one with ",
      code("spirula train FOLDER -o FILE"),
      ", then start the server with ",
      code("--model FILE"),
      ".",
    );
  }
  if (!subject) {
    const text = model
      ? `This model knows ${listed(model.classes)}.`
      : "Try the model that has learnt your labels on any image.";
    return element(
      "div",
      {},
      invitation("Name a texture", text),
      index && collection(signal, "classify", "Or try one from the collection"),
    );
  }
  const panel = (name, render) =>
    live(signal, { placeholder: element("div.ghost.panel"), load: () => ask(name, subject), render });
  // A model that learnt from marks labels pixels, and has no verdict on the whole.
  const answer =
    model?.kind === "pixel model"
      ? panel("map", map)
      : panel("classify", (found) => [verdict(found), panel("map", map)]);
  return element(
    "div.split",
    {},
    stage(subject, index && element("a.button", { href: address("search", subject) }, "Find similar")),
    answer,
  );
}

const listed = (classes) =>
  classes.slice(0, NAMED_CLASSES).join(", ") +
  (classes.length > NAMED_CLASSES ? ` and ${classes.length - NAMED_CLASSES} more` : "");

function verdict({ label, confidence, unknown, explanation, scores }) {
  const title = unknown ? "Unknown" : String(label);
  const detail = unknown ? `As a whole, ${explanation}. The nearest is ${label}.` : `${percent(confidence)} confident`;
  announce(`${title}. ${detail}`);
  const rivals = scores.slice(0, RIVALS).map((each) => ({ label: each.label, share: each.probability }));
  return element(
    `section.panel.verdict${unknown ? ".unknown" : ""}`,
    {},
    element("div", {}, element("h1", {}, title), element("p", {}, detail)),
    bars(rivals),
  );
}

function map({ overlay, shares }) {
  const legend = element(
    "div",
    {},
    element("h2", {}, "Texture map"),
    element("p", {}, "Shares of the area"),
    bars(shares),
  );
  return element(
    "section.panel.map",
    {},
    element("img.large", { src: overlay, alt: "The image, coloured by class" }),
    legend,
  );
}
