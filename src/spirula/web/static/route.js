// The address holds the view and its subject, so that the back button works. Uploads are kept here by number.

const uploads = new Map();

export function current() {
  const [view, query] = location.hash.slice(1).split("?");
  const { id, upload, box, name } = Object.fromEntries(new URLSearchParams(query));
  const file = uploads.get(upload);
  return { view, subject: id || file ? { id, upload, file, box, name: file?.name ?? name } : null };
}

export function address(view, subject) {
  const kept = ["id", "upload", "box", "name"].filter((key) => subject?.[key] != null);
  return `#${view}${kept.length ? "?" : ""}${new URLSearchParams(kept.map((key) => [key, subject[key]]))}`;
}

export function go(view, subject) {
  location.hash = address(view, subject);
}

export function keep(file) {
  const upload = String(Date.now());
  uploads.set(upload, file);
  return { upload };
}
