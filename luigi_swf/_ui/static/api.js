// Talk to the dashboard's server.

const ACTION_MS = 10000;
let known;

export const UNREACHABLE = "Cannot reach the dashboard's server. Is the command luigi-swf ui still running?";

export async function session(signal) {
  known ??= await request("session", { signal });
  return known;
}

export const address = (name, fields) => `api/${name}?${encoded(fields)}`;
export const read = (name, fields, signal) => request(`${name}?${encoded(fields)}`, { signal });

export async function act(name, fields, patience = ACTION_MS) {
  const signal = AbortSignal.timeout(patience);
  const headers = { "X-XSRFToken": (await request("session", { signal })).xsrf };
  return request(name, { method: "POST", headers, body: encoded(fields), signal });
}

const encoded = (fields) => new URLSearchParams(Object.entries(fields).filter(([, value]) => value || value === 0));

/** An error has the reply's `status`, or none if there was no reply. */
async function request(path, options) {
  const response = await fetch(`api/${path}`, options).catch(() => {
    throw new Error(UNREACHABLE);
  });
  // The server has restarted with a new token, and its own page asks for that.
  if (response.status === 401) location.reload();
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  const text = body?.error ?? `The dashboard's server answered ${response.status}`;
  const sentence = text.replace(/^[a-z]+ /, (word) => word[0].toUpperCase() + word.slice(1)).replace(/[^.?]$/, "$&.");
  throw Object.assign(new Error(sentence), { status: response.status });
}
