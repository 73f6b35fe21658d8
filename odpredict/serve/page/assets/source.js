// Where documents come from: the report's own text, or the server.

import { byId } from "page/dom.js";

const PULSE_SECONDS = 3;
const PATIENCE_SECONDS = { pulse: 8, document: 60 };

export const report = JSON.parse(byId("report").textContent);
// `fault` says why the server cannot be followed, and `heardAt` when it last could.
export const link = { fault: null, heardAt: null };

const token = new URLSearchParams(location.search).get("token");
const lastGood = new Map();
let current = new Map();
let faultCount = 0;

function fail(error) {
  link.fault = error.message;
  faultCount++;
}

async function unpack(name) {
  const packed = await fetch(`data:application/gzip;base64,${report.documents[name]}`);
  return new Response(packed.body.pipeThrough(new DecompressionStream("gzip"))).json();
}

async function ask(name, seconds) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const reply = await fetch(`page/${name}`, { headers, signal: AbortSignal.timeout(1000 * seconds) }).catch(() => {
    throw new Error("The server does not answer.");
  });
  if (reply.ok) return reply.json();
  const refusal = await reply.json().catch(() => ({}));
  throw new Error(
    reply.status === 401
      ? "The server no longer accepts this link's token."
      : (refusal.error ?? `The server answers ${reply.status}.`),
  );
}

async function download(name) {
  try {
    lastGood.set(name, await ask(name, PATIENCE_SECONDS.document));
  } catch (error) {
    fail(error);
  }
  return lastGood.get(name);
}

// While the server is away this gives the last that was seen, if any.
export function load(name) {
  if (!current.has(name)) current.set(name, report ? unpack(name) : download(name));
  return current.get(name);
}

// Calls `renew` at the start, whenever the documents may have changed, and after a fault.
export async function follow(renew, last = {}) {
  let pulse = last;
  try {
    pulse = await ask("pulse", PATIENCE_SECONDS.pulse);
    if (last.version && pulse.version !== last.version) return location.reload();
    if (pulse.stamp !== last.stamp || link.fault) {
      current = new Map();
      const faults = faultCount;
      await renew();
      if (faultCount === faults) link.fault = null;
    }
    if (!link.fault) link.heardAt = Date.now() / 1000;
  } catch (error) {
    fail(error);
  }
  setTimeout(follow, 1000 * PULSE_SECONDS, renew, pulse);
}
