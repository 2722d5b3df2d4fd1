// Mark good images, and review the others worst first. Or ask the inspector about one image.

import { ask, change, escapePath, get, request, url } from "../api.js";
import { caption, collection } from "../gallery.js";
import { following, live } from "../live.js";
import {
  announce,
  button,
  clamp,
  complain,
  counted,
  downloadButton,
  element,
  fill,
  invitation,
  jobStatus,
  key,
  notice,
  number,
  picture,
  shortcuts,
  toast,
  unusable,
  unusableTag,
} from "../parts.js";
import { Picker } from "../picker.js";
import { address } from "../route.js";
import { server } from "../server.js";
import { stage } from "../stage.js";

const ENOUGH = 20; // good images
const LOWEST_THRESHOLD = 0.5;

const revision = (info) => info.workbench.revisions.inspection;
const score = (value) => value.toFixed(value < 100 ? 1 : 0);
const undoable = [];
let showsHeat = true;

export function inspect(context) {
  const { signal, subject } = context;
  const { workbench, model, index } = server.info;
  if (subject)
    return element(
      "div.split",
      {},
      stage(subject),
      live(signal, { placeholder: element("div.ghost.panel"), load: () => ask("inspect", subject), render: verdict }),
    );
  if (workbench && model?.kind !== "inspector") return review(context);
  return element(
    "div",
    {},
    invitation("Inspect a surface", `This inspector has learnt from ${counted(model.images, "good image")}.`),
    index && collection(signal, "inspect", "Or try one from the collection"),
  );
}

function verdict({ defective, score: value, threshold, defects, overlay }) {
  const title = defective ? counted(defects.length, "defect") : "No defect";
  announce(title);
  return element(
    `section.panel${defective ? ".unknown" : ""}`,
    {},
    element(
      "div",
      {},
      element("h1", {}, title),
      element("p", {}, `It scores ${score(value)}, and the threshold is ${score(threshold)}.`),
    ),
    element("img.large", { src: overlay, alt: "The image, with its heat map" }),
  );
}

function review({ signal, options }) {
  const show = options.show === "good" ? "good" : "others";
  let results = null; // of the inspector, with the threshold that is saved
  let threshold; // as the slider has it now

  function source({ path, score: value }, size) {
    const hasHeat = showsHeat && results && value !== null;
    return hasHeat
      ? url("inspection/heat", { path, size, version: `${results.threshold},${value}` })
      : url("image", { path, size });
  }
  function badge({ path, score: value, problem }) {
    if (problem && value === null) return unusableTag(problem);
    if (show === "good")
      return (
        results?.suspects.some((each) => each.path === path) && element("b.tag.bad", {}, "looks flawed; not learnt")
      );
    if (value === null || !results) return null;
    return value > threshold
      ? element("b.tag.bad", {}, `defective ${score(value)}`)
      : element("i.tag", {}, `passes ${score(value)}`);
  }
  const picker = new Picker(signal, {
    source: "inspection/images",
    parameters: { show },
    on: revision,
    content: (image) => [picture(source(image, 400), "img.square.whole"), caption(image.name, badge(image))],
    enlarged: (image) => source(image, 1600),
    empty: () =>
      show === "good"
        ? notice("No good images yet", "Select some among the others, and mark them.")
        : notice("Nothing to review", "Every image is marked as good."),
  });

  function thresholdControls() {
    const highest = clamp(1.2 * (results.scores[0] ?? 0), Math.max(20, results.threshold), results.highest_threshold);
    // Scores span orders of magnitude, so the slider moves their logarithm.
    const slider = element("input", {
      type: "range",
      min: Math.log(LOWEST_THRESHOLD),
      max: Math.log(highest),
      step: "any",
      ariaLabel: "Threshold",
    });
    const field = element("input", {
      type: "number",
      min: 0,
      max: results.highest_threshold,
      step: 0.1,
      ariaLabel: "Threshold as a number",
    });
    const count = element("p.flagged", { role: "status" });
    function move(value) {
      threshold = value;
      field.value = Number(value.toFixed(2));
      slider.value = Math.log(Math.max(value, LOWEST_THRESHOLD));
      const flagged = results.scores.filter((each) => each > value).length;
      fill(
        count,
        element("b", {}, number(flagged)),
        ` of ${counted(results.scores.length, "image")} ${flagged === 1 ? "is" : "are"} defective`,
      );
      picker.redraw();
    }
    async function store() {
      const hadFocus = document.activeElement.ariaLabel;
      await change("inspection/threshold", { threshold }).catch((problem) => {
        complain(problem);
        move(results.threshold);
      });
      await summary.reload();
      if (hadFocus?.startsWith("Threshold")) summary.querySelector(`[aria-label="${hadFocus}"]`)?.focus();
    }
    slider.oninput = () => move(Math.exp(slider.value));
    slider.onchange = store;
    field.onchange = () => {
      move(field.value === "" ? results.threshold : Number(field.value));
      store();
    };
    move(results.threshold);
    const rate = results.false_alarms < 0.001 ? "Under 0.1%" : `About ${(100 * results.false_alarms).toFixed(1)}%`;
    return [
      count,
      element("label.bar", {}, "Threshold", field),
      slider,
      element("small", {}, `${rate} of good images should raise an alarm.`),
    ];
  }

  function render({ good, review: found }) {
    results = found;
    const advice = good < ENOUGH && `Mark ${ENOUGH} or more, covering every good look.`;
    const problems = found && unusable(found.problems);
    const suspects =
      found?.suspects.length > 0 &&
      element(
        "a.alarm",
        { href: address("inspect", { show: "good" }) },
        `${counted(found.suspects.length, "good image looks", "good images look")} flawed`,
      );
    const controls = found && thresholdControls();
    picker.redraw();
    return element(
      "div.summary",
      {},
      element("p", {}, `${counted(good, "image")} marked as good. `, advice),
      controls,
      suspects,
      problems,
    );
  }
  const summary = live(signal, { load: () => get("inspection"), render, on: revision });

  const send = (paths, good) => change("inspection/good", { paths, good });
  async function mark(good) {
    if (good === (show === "good")) return; // They are in that state already.
    if (!picker.selected.size) return toast("Select some images first: click them, or press A for all.");
    async function save(images) {
      const paths = images.map(({ path }) => escapePath(path));
      await send(paths, good);
      undoable.push([paths, !good]);
    }
    await picker.apply(save).catch(complain);
    summary.reload();
  }
  async function undo() {
    if (!undoable.length) return toast("There is nothing to undo in this tab.");
    await send(...undoable.pop()).catch(complain);
    await Promise.all([picker.reload(), summary.reload()]);
  }
  const heatBox = element("input", { type: "checkbox", checked: showsHeat });
  heatBox.onchange = () => {
    showsHeat = heatBox.checked;
    picker.redraw();
  };
  shortcuts(signal, {
    g: () => mark(true),
    Backspace: () => mark(false),
    Delete: () => mark(false),
    "Ctrl+z": undo,
    m: () => heatBox.click(),
  });

  const sidebar = element(
    "aside.tools",
    {},
    show === "good"
      ? button("Not good after all", () => mark(false), "button.primary")
      : button("Mark as good", () => mark(true), "button.primary"),
    summary,
    following(
      signal,
      (info) => info.workbench.jobs.inspecting,
      (job) => jobStatus(job, "Learning"),
    ),
    element("label", {}, heatBox, " Heat maps"),
    downloadButton("Download the verdicts", () => request(url("inspection/export"))),
    element(
      "small.keys",
      {},
      "Click, drag or use the arrows to select. ",
      key("A"),
      " all, ",
      key("G"),
      " good, ",
      key("M"),
      " heat maps, ",
      key("V"),
      " view.",
    ),
  );
  const tab = (name, text) =>
    element("a", { href: address("inspect", { show: name }), ariaCurrent: name === show ? "page" : null }, text);
  const text =
    show === "good"
      ? "The inspector learns from these."
      : "The images that are not marked as good. Once some are, these are scored and come worst first.";
  return element(
    "div.bench",
    {},
    sidebar,
    element(
      "section",
      {},
      element("nav.tabs", { ariaLabel: "Lists" }, tab("others", "To review"), tab("good", "Good")),
      element("p.lead", {}, text),
      picker.element,
    ),
  );
}
