// The top of the page: the views, what is being served, and news of the server.

import { change } from "./api.js";
import { following } from "./live.js";
import { button, code, complain, counted, dialog, element, fill, jobStatus, sentence } from "./parts.js";
import { refresh, server, watch } from "./server.js";

export function showHeader(views) {
  const { signal } = new AbortController();
  const links = Object.entries(views).map(([name, { title }]) => element("a", { href: `#${name}` }, title));
  fill(document.querySelector("header nav"), links);
  fill(
    document.querySelector("#summary"),
    following(signal, (info) => [info.index?.images, info.workbench?.skipped], summary),
  );

  const news = () => [
    server.problem?.message,
    server.info.workbench?.ready && server.info.workbench.jobs.indexing,
    server.info.compiling,
  ];
  watch(signal, news, () => {
    const [problem, indexing, isCompiling] = news();
    const compiling = isCompiling && element("p", {}, "Spirula is compiling for this machine. That happens only once.");
    const work = [indexing && jobStatus(indexing, "Rescanning"), compiling];
    fill(document.querySelector("#news"), problem ? element("p.alarm", { role: "alert" }, sentence(problem)) : work);
  });
}

export function markCurrent(name) {
  for (const link of document.querySelectorAll("header nav a"))
    link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
}

function summary() {
  const { demo, index, model, workbench } = server.info;
  const facts = [
    demo && "Demo",
    index && counted(index.images, "image"),
    model?.classes && counted(model.classes.length, "class", "classes"),
  ];
  const skipped = workbench?.skipped.count > 0 && `${counted(workbench.skipped.count, "file")} skipped`;
  const text = [...facts, skipped].filter(Boolean).join(" · ");
  if (!workbench) return element("span", {}, text);
  return [button(text, aboutFolder, "button.quiet"), button("Rescan", () => change("rescan").then(refresh, complain))];
}

function aboutFolder() {
  const { folder, workspace, skipped } = server.info.workbench;
  const line = (...content) => element("p", {}, ...content);
  dialog(
    "Your files",
    element(
      "div.summary",
      {},
      line("The images are in ", code(folder), ", and are never changed."),
      line("Your labels, strokes and models are saved as you make them, in ", code(workspace), "."),
      skipped.count > 0 && [
        element("h3", {}, `${counted(skipped.count, "file")} could not be read`),
        ...skipped.first.map((text) => line(text)),
      ],
    ),
  );
}
