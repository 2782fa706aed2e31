// The HTTP API. The token stays in this tab's session storage, and is sent only as a header.

export class Problem extends Error {
  constructor(status, body) {
    super(body.detail ?? `the server answered ${status}`);
    this.status = status;
  }
}

export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (value) => sessionStorage.setItem("token", value),
  forget: () => sessionStorage.removeItem("token"),
};

// A number that a double would change, such as a 64-bit id, keeps its digits.
export function parseExactly(text) {
  return JSON.parse(text, (_, value, context) =>
    typeof value === "number" && String(value) !== context.source
      ? JSON.rawJSON(context.source)
      : value,
  );
}

// As a tag for a template: each value is one segment of a path.
export function path(parts, ...values) {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function withQuery(target, query) {
  const given = Object.entries(query).filter(([, value]) => value);
  const pairs = given.map(([name, value]) => `${name}=${encodeURIComponent(value)}`);
  return pairs.length ? `${target}?${pairs.join("&")}` : target;
}

export async function request(method, target, body, headers = {}) {
  const authorization = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  const response = await fetch(target, { method, body, headers: { ...headers, ...authorization } });
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const answer = isJson ? parseExactly(await response.text()) : {};
  if (!response.ok) throw new Problem(response.status, answer);
  return answer;
}

export function get(target, query = {}) {
  return request("GET", withQuery(target, query));
}

// Null instead of a failure with one of these statuses.
export function unless(statuses, answer) {
  return answer.catch((problem) => {
    if (!statuses.includes(problem.status)) throw problem;
    return null;
  });
}

// A header is bytes, and fetch takes each character for one.
export function keyHeader(key) {
  const bytes = new TextEncoder().encode(`"${key.replace(/["\\]/g, "\\$&")}"`);
  return key ? { "Idempotency-Key": String.fromCharCode(...bytes) } : {};
}
