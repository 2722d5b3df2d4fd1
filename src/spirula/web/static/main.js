// Show the view that the address names, and take images from anywhere on the page.

import { markCurrent, showHeader } from "./header.js";
import { following } from "./live.js";
import { code, element, failure, fill, jobStatus, notice, toast } from "./parts.js";
import { beginVisit, current, go, keep, restoreScroll } from "./route.js";
import { keepAsking, refresh, server, watch } from "./server.js";
import { classify } from "./views/classify.js";
import { duplicates } from "./views/duplicates.js";
import { inspect } from "./views/inspect.js";
import { label } from "./views/label.js";
import { paint } from "./views/paint.js";
import { search } from "./views/search.js";

const main = document.querySelector("main");
const picker = document.querySelector("#file");
let views;
let visit = new AbortController(); // aborted when its view is left

// The first is the one that the page opens on.
function offeredViews({ workbench, index, model }) {
  const isInspector = model?.kind === "inspector";
  const all = {
    label: workbench && { title: "Label", draw: label },
    paint: workbench && { title: "Paint", draw: paint },
    inspect: (workbench || isInspector) && { title: "Inspect", draw: inspect, takesUploads: true },
    search: index && { title: "Search", draw: search, takesUploads: true },
    classify: (workbench || !isInspector) && { title: "Classify", draw: classify, takesUploads: true },
    duplicates: index && { title: "Duplicates", draw: duplicates },
  };
  return Object.fromEntries(Object.entries(all).filter(([, view]) => view));
}

const currentName = () => (Object.hasOwn(views, current().view) ? current().view : Object.keys(views)[0]);

function show(event) {
  const { options, subject } = current();
  const name = currentName();
  const wasOnStage = document.activeElement?.matches(".stage");
  visit.abort();
  visit = new AbortController();
  const { signal } = visit;
  beginVisit();
  markCurrent(name);
  document.title = [subject?.name, views[name].title, "Spirula"].filter(Boolean).join(" · ");
  const isIndexing = server.info.workbench?.ready === false;
  fill(
    main,
    isIndexing ? indexing(signal) : [!subject && lostSubject(options), views[name].draw({ signal, options, subject })],
  );
  if (event) ((wasOnStage && main.querySelector(".stage")) || main).focus({ preventScroll: true });
  restoreScroll();
}

function indexing(signal) {
  watch(signal, (info) => info.workbench.ready, show);
  const progress = following(
    signal,
    (info) => info.workbench.jobs.indexing,
    (job) => jobStatus(job, "Looking for images"),
  );
  return element(
    "section.invitation",
    {},
    element("h1", {}, "Indexing your images"),
    element("p", {}, code(server.info.workbench.folder)),
    progress,
  );
}

function lostSubject({ upload, id }) {
  if (upload)
    return notice(
      "That upload is gone",
      "Uploads are kept nowhere, so a reload forgets them. Drop or choose the image again.",
    );
  return (
    id &&
    notice(
      "That address is out of date",
      "It names an image by a number, which differs between indexes. Choose the image again.",
    )
  );
}

function take(files) {
  const name = [currentName(), "search", "classify"].find((each) => views[each]?.takesUploads);
  if (files.length > 1)
    toast(`One image at a time: this is ${files[0].name}. For many, open their folder with spirula serve FOLDER.`);
  if (files.length) go(name, keep(files[0]));
  picker.value = "";
}

function drag(event) {
  event.preventDefault();
  document.body.classList.toggle("dropping", event.type === "dragover");
  if (event.type !== "drop") return;
  const { items, files } = event.dataTransfer;
  if (items[0]?.webkitGetAsEntry()?.isDirectory)
    toast("That is a folder. To work on its images, start the server as spirula serve FOLDER.");
  else if (files.length) take([...files]);
  else toast("That is no file. Save the image first, or copy it and paste it here.");
}

async function start() {
  await refresh();
  while (!server.info) {
    fill(main, failure(server.problem));
    await new Promise((resolve) => setTimeout(resolve, 1000));
    await refresh();
  }
  views = offeredViews(server.info);
  showHeader(views);
  picker.onchange = () => take([...picker.files]);
  addEventListener("paste", (event) => take([...event.clipboardData.files]));
  for (const kind of ["dragover", "dragleave", "drop"]) addEventListener(kind, drag);
  addEventListener("hashchange", show);
  // A server that has been started again on something else needs a fresh page.
  const served = (info) => JSON.stringify([Object.keys(offeredViews(info)), info.workbench?.workspace]);
  const first = served(server.info);
  watch(new AbortController().signal, served, () => served(server.info) !== first && location.reload());
  show();
  keepAsking();
}

start();
