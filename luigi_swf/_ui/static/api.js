// Talk to the dashboard's server.

let known;

export async function session() {
  known ??= await request("session");
  return known;
}

export const read = (name, fields = {}) => request(`${name}?${encoded(fields)}`);

export async function act(name, fields) {
  const headers = { "X-XSRFToken": (await request("session")).xsrf };
  return request(name, { method: "POST", headers, body: encoded(fields) });
}

const encoded = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value));

async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error("Cannot reach the dashboard's server. Is `luigi-swf ui` still running?");
  });
  // The server has restarted with a new token, and its own page asks for that.
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => ({}));
  if (!response.ok) throw new Error(body.error ?? `The server answered ${response.status}.`);
  return body;
}
