// Calls to the server. A subject is {id} or {file}, with an optional box.

async function call(name, parameters, options) {
  const given = Object.entries(parameters).filter(([, value]) => value != null);
  const response = await fetch(`api/${name}?${new URLSearchParams(given)}`, options).catch(() => {
    throw new Error("the server does not answer: is spirula serve still running?");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({ error: `the server failed (${response.status})` }));
  throw new Error(body.error);
}

function send(name, { id, file, box }, parameters) {
  if (file?.size > 64 << 20) throw new Error("the file is past the limit of 64 MB: shrink the image");
  return call(name, { id, box, ...parameters }, { method: "POST", body: file });
}

export const get = async (name, parameters = {}) => (await call(name, parameters)).json();
export const post = async (name, subject, parameters = {}) => (await send(name, subject, parameters)).json();
export const imageUrl = (id, size) => `api/image?id=${id}&size=${size}`;

// The server draws uploads too, because a browser cannot show a TIFF or a 16-bit file.
const previews = new WeakMap();
export async function previewUrl({ id, file }) {
  if (!file) return imageUrl(id, 1200);
  if (!previews.has(file)) previews.set(file, URL.createObjectURL(await (await send("preview", { file })).blob()));
  return previews.get(file);
}
