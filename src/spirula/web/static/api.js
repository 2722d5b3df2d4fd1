// Calls to the server. A subject is {path} or {file}, with an optional box.

const MAX_UPLOAD = 64 << 20;

export class Offline extends Error {
  constructor() {
    super("the server does not answer; start spirula serve again, and this page will carry on");
  }
}

export class Refusal extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

// The bytes of a file name that are not UTF-8 arrive as lone surrogates, and must go back as %XX.
export const escapePath = (path) =>
  path.replace(/[\udc80-\udcff]/gu, (unit) => `%${(unit.charCodeAt(0) - 0xdc00).toString(16)}`);

export function query(parameters) {
  const pairs = Object.entries(parameters).flatMap(([key, values]) => [values].flat().map((value) => [key, value]));
  return new URLSearchParams(
    pairs.filter(([, value]) => value != null).map(([key, value]) => [key, escapePath(`${value}`)]),
  );
}

export const url = (name, parameters = {}) => `api/${name}?${query(parameters)}`;

export async function request(address, options) {
  const response = await fetch(address, options).catch(() => {
    throw new Offline();
  });
  if (response.ok) return response;
  const body = await response
    .json()
    .catch(() => ({ error: `the server failed (${response.status}); see its terminal` }));
  throw new Refusal(body.error, response.status);
}

// A browser keeps few connections, so a slow request takes a `signal` that frees its own when its view is left.
export const get = async (name, parameters, signal) => (await request(url(name, parameters), { signal })).json();

export const sendJson = (name, body) =>
  request(url(name), { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
export const change = async (name, body = {}) => (await sendJson(name, body)).json();

async function sendImage(name, { path, file, box }, parameters) {
  if (file?.size > MAX_UPLOAD) throw new Error("the file is past the limit of 64 MB; shrink it, or serve its folder");
  // The file is read first, so that one which has gone is not taken for a server that has gone.
  const body = await file?.arrayBuffer().catch(() => {
    throw new Error(`${file.name} cannot be read; if it is a folder, open it with spirula serve FOLDER`);
  });
  if (body?.byteLength === 0) throw new Error(`${file.name} is empty; choose another file`);
  return request(url(name, { path, box, ...parameters }), { method: "POST", body });
}

export const ask = async (name, subject, parameters) => (await sendImage(name, subject, parameters)).json();

// The server draws uploads too, because a browser cannot show a TIFF or a 16-bit file.
const previews = new WeakMap();
export async function previewUrl({ path, file }) {
  if (!file) return url("image", { path, size: 1600 });
  if (!previews.has(file)) previews.set(file, URL.createObjectURL(await (await sendImage("preview", { file })).blob()));
  return previews.get(file);
}
