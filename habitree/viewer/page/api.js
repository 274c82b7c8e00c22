// Requests to the viewer's server. Each names the run, so that no answer can come from another run on the same port.

const TIMEOUT_MS = 4000;

/** An answer of the server that gives a cause. Any other error means that the server did not answer. */
export class ServerError extends Error {}

let runId = null;

export function setRunId(id) {
  runId = id;
}

async function sendRequest(path, parameters, options = {}) {
  const query = new URLSearchParams({ ...parameters, ...(runId && path !== "status" && { run: runId }) });
  const response = await fetch(`${path}?${query}`, { signal: AbortSignal.timeout(TIMEOUT_MS), ...options });
  if (!response.ok) throw new ServerError((await response.json()).error);
  return response;
}

export const fetchJson = async (path, parameters = {}) => (await sendRequest(path, parameters)).json();

export const fetchBlob = async (path, parameters) => (await sendRequest(path, parameters)).blob();

/** Send a command, without a timeout: it may wait for a long tick. */
export async function postCommand(name, token, parameters) {
  const headers = { Authorization: `Bearer ${token}`, "Content-Type": "application/json" };
  const options = { method: "POST", headers, body: JSON.stringify(parameters), signal: null };
  return (await (await sendRequest(`control/${name}`, {}, options)).json()).message;
}
