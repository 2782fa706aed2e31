// The overview of all the servers that share a database. Each counts only what it has done itself.

import { get, unless } from "./api.js";

const PATIENCE_MS = 1000; // for a node that has died, and whose lease has yet to run out

// Their latest slots may differ, by the time between the two replies.
function combine(own, other, shift, join) {
  return own.map((value, at) => {
    const theirs = other[at + shift] ?? null;
    return theirs === null || value === null ? (value ?? theirs) : join(value, theirs);
  });
}

// A latency is the worst node's.
function addTo(total, other) {
  const slotOf = ({ at, slot_ms }) => Math.floor(Date.parse(at) / slot_ms);
  const shift = slotOf(total) - slotOf(other);
  const add = (into, from, names, join = (a, b) => a + b) => {
    for (const name of names) into[name] = combine(into[name], from[name], shift, join);
  };
  const number = (value) => Number(value.rawJSON ?? value);
  add(total, other, ["started", "completed", "compensated", "parked"]);
  add(total, other, ["p50_ms", "p99_ms"], (a, b) => Math.max(number(a), number(b)));
  for (const service of other.services) {
    const known = total.services.find(({ name }) => name === service.name);
    if (known) add(known, service, ["calls", "failures"]);
    else total.services.push(service);
  }
}

export async function overviewOfAll() {
  const [total, all] = await Promise.all([get("v1/overview"), get("v1/nodes")]);
  total.nodes = all.nodes.filter((node) => node.role !== "command");
  const late = new Promise((resolve) => setTimeout(resolve, PATIENCE_MS));
  const ask = (node) => Promise.race([unless([503], get("v1/overview", { node: node.id })), late]);
  const others = total.nodes.filter((node) => node.id !== total.node);
  for (const other of await Promise.all(others.map(ask))) if (other) addTo(total, other);
  return total;
}
