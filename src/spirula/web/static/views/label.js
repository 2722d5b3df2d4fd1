// Select images and name them. The model proposes the rest.

import { change, escapePath, get, request, url } from "../api.js";
import { caption, thumbnail } from "../gallery.js";
import { following, live } from "../live.js";
import {
  announce,
  button,
  complain,
  counted,
  digitKeys,
  downloadButton,
  element,
  jobStatus,
  key,
  meter,
  notice,
  number,
  percent,
  sentence,
  shortcuts,
  toast,
  folded,
  unusable,
  unusableTag,
} from "../parts.js";
import { inStableOrder } from "../order.js";
import { Picker } from "../picker.js";
import { address, go } from "../route.js";

const LISTS = {
  group: { title: "Groups", text: "Images that look alike. Select those of one kind, and name them." },
  doubtful: { title: "Doubtful", text: "The model is least sure of these, so their labels teach it the most." },
  proposed: {
    title: "Proposed",
    text: "The model's proposals, the surest first. Select the right ones, and accept them.",
  },
  labelled: { title: "Labelled", text: "Your labels, the newest first." },
  unlabelled: { title: "Unlabelled", text: "Every image that has no label." },
  suspect: { title: "Check", text: "Judging by your other labels, the model is sure that these are of another class." },
};

// These last from one list to the next.
const order = new Set(); // of the classes, which stays fixed so that each keeps its key
const undoable = [];

const revision = (info) => info.workbench.revisions.labels;

export function label({ signal, options }) {
  const show = Object.hasOwn(LISTS, options.show) ? options.show : "group";
  const picker = new Picker(signal, {
    source: "labels/images",
    parameters: { show, group: options.group, count: options.count, label: options.label },
    on: revision,
    content: (image) => [thumbnail(image.path), caption(image.name, verdict(image))],
    enlarged: ({ path }) => url("image", { path, size: 1600 }),
    preferred: (images) => (show === "group" && images.some(isUnlabelled) ? images.filter(isUnlabelled) : images),
    empty: () => emptyList(show),
  });

  const summary = live(signal, {
    load: () => get("labels"),
    render: (found) => classList(found, assign),
    on: revision,
  });
  const navigation = live(signal, {
    load: () => loadNavigation(show, options),
    render: (found) => tabs(found, show, options),
    on: revision,
  });
  const reloadRest = () => Promise.all([summary.reload(), navigation.reload()]);

  async function save(labelOf) {
    if (!picker.selected.size) return toast("Select some images first: click them, or press A for all.");
    await picker
      .apply(async (images) => {
        const labels = images.map((image) => [image.path, labelOf(image)]).filter(([, name]) => name !== undefined);
        if (!labels.length) throw new Error("these images have no proposals");
        const { before, left_out: leftOut } = await send(labels);
        undoable.push(before);
        if (leftOut.length) toast(`${leftOut[0]} was left out, because its name is not valid text. Rename it.`);
        announce(`${counted(labels.length, "image")} saved`);
        nameField.value = "";
        reloadRest();
      })
      .catch(complain);
  }
  function assign(name) {
    return save(() => name);
  }
  const accept = () => save((image) => image.proposal?.label);
  async function undo() {
    if (!undoable.length) return toast("There is nothing to undo in this tab.");
    const before = undoable.pop();
    try {
      await send(Object.entries(before));
    } catch (problem) {
      undoable.push(before);
      return complain(problem);
    }
    await Promise.all([picker.reload(), reloadRest()]);
  }

  const nameField = element("input", {
    placeholder: "Name the selection",
    ariaLabel: "Name the selection",
    maxLength: 100,
  });
  nameField.addEventListener("keydown", (event) => event.key === "Escape" && nameField.blur());
  const form = element("form", {}, nameField, element("button.primary", {}, "Label"));
  form.onsubmit = (event) => {
    event.preventDefault();
    document.querySelector("main").focus({ preventScroll: true });
    assign(nameField.value);
  };
  shortcuts(signal, {
    ...digitKeys((place) => place < order.size && assign([...order][place])),
    n: () => nameField.focus(),
    Enter: accept,
    Backspace: () => assign(null),
    Delete: () => assign(null),
    "Ctrl+z": undo,
  });

  const sidebar = element(
    "aside.tools",
    {},
    form,
    element(
      "div.actions",
      {},
      button("Accept", accept),
      button("Unlabel", () => assign(null)),
      button("Undo", undo),
    ),
    summary,
    following(
      signal,
      (info) => info.workbench.jobs,
      ({ describing, training }) => [jobStatus(describing, "Describing"), jobStatus(training, "Learning")],
    ),
    downloadButton("Download labels and predictions", () => request(url("labels/export"))),
    element(
      "small.keys",
      {},
      "Click, drag or use the arrows to select. ",
      key("A"),
      " all, ",
      key("N"),
      " name, ",
      key("1"),
      "–",
      key("9"),
      " class, ",
      key("Enter"),
      " accept, ",
      key("V"),
      " view.",
    ),
  );
  return element("div.bench", {}, sidebar, element("section", {}, navigation, picker.element));
}

const isUnlabelled = (image) => image.label === null;
const send = (labels) =>
  change("labels", { labels: Object.fromEntries(labels.map(([path, name]) => [escapePath(path), name])) });

function verdict({ label: name, proposal, problem }) {
  const chance = proposal?.confidence == null ? "" : ` ${percent(proposal.confidence)}`;
  const doubt = proposal?.unknown ? `unknown; nearest ${proposal.label}` : `${proposal?.label}?${chance}`;
  return [
    name !== null && element("b.tag", {}, name),
    proposal && element("i.tag", { title: doubt }, doubt),
    unusableTag(problem),
  ];
}

function emptyList(show) {
  if (show === "suspect") return notice("Nothing to check", "The model agrees with your labels.");
  if (show === "labelled") return notice("No labels yet", "Start from the groups: select some images, and name them.");
  if (show === "unlabelled") return notice("All done", "Every image has a label.");
  return notice("No proposals", "They appear once two classes have labels, for the images that have none.");
}

function classList({ classes, labelled, images, model, problems }, assign) {
  for (const name of inStableOrder(
    "label",
    order,
    classes.map((each) => each.label),
  ))
    order.add(name);
  const rows = [...order].map((name, place) => {
    const { images: count = 0, accuracy = null } = classes.find((each) => each.label === name) ?? {};
    const facts = element("small", {}, counted(count, "label"), accuracy !== null && ` · ${percent(accuracy)} right`);
    const content = [
      element("span", {}, name),
      place < 10 && key(`${(place + 1) % 10}`),
      facts,
      accuracy !== null && meter(accuracy),
    ];
    return Object.assign(
      button(content, () => assign(name), "button.scored"),
      { title: `Label the selection as ${name}` },
    );
  });
  const estimate =
    model?.accuracy == null
      ? null
      : `The model gets ${percent(model.accuracy)} right, with each label held out in turn.`;
  const remarks = model?.notes ?? [];
  const notes = [folded(counted(remarks.length, "note"), remarks.map(sentence)), unusable(problems)];
  return element(
    "div.summary",
    {},
    element("div.classes", {}, rows),
    element("p", {}, `${number(labelled)} of ${counted(images, "image")} labelled. `, estimate),
    notes,
  );
}

async function loadNavigation(show, { count }) {
  const [{ classes, suspects }, { groups }] = await Promise.all([
    get("labels"),
    show === "group" ? get("labels/groups", { count }) : {},
  ]);
  const counts = { proposed: "proposed", labelled: "images" }[show];
  return { suspects, groups, classes: counts && classes.map((each) => [each.label, each[counts]]) };
}

function tabs({ suspects, groups, classes }, show, options) {
  const link = (kind, to, isCurrent, ...content) =>
    element(kind, { href: address("label", to), ariaCurrent: isCurrent ? "page" : null }, ...content);
  const lists = Object.entries(LISTS)
    .filter(([name]) => name !== "suspect" || suspects || show === name)
    .map(([name, { title }]) =>
      link("a", { show: name }, name === show, name === "suspect" ? `${title} (${suspects})` : title),
    );
  const chips =
    groups?.map(({ samples, unlabelled }, group) =>
      link(
        unlabelled ? "a.chip.sampled" : "a.chip.sampled.done",
        { group, count: options.count },
        group === Number(options.group ?? 0),
        thumbnail(samples[0].path),
        element("small", {}, unlabelled ? `${number(unlabelled)} left` : "done"),
      ),
    ) ??
    classes?.map(([name, count]) =>
      link("a.chip", { show, label: name }, name === options.label, `${name} (${number(count)})`),
    );
  const countField = groups && element("input", { type: "number", min: 1, max: 500, value: groups.length });
  if (countField) countField.onchange = () => go("label", { count: countField.value || null });
  return [
    element("nav.tabs", { ariaLabel: "Lists" }, lists),
    element(
      "div.bar",
      {},
      element("p.lead", {}, LISTS[show].text),
      countField && element("label", {}, "Groups ", countField),
    ),
    chips && element("div.chips", {}, chips),
  ];
}
