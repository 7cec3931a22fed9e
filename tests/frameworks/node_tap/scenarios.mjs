// Sends requests in many ways to servers of its own, and prints what it saw. A request's query says what the provider
// does (`do`), what the tests' runner answers (`say`), and under which `name` the runner files it.
import { once } from "node:events";
import fs from "node:fs";
import http, { request as namedRequest } from "node:http";
import http2 from "node:http2";
import https from "node:https";
import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import zlib from "node:zlib";
import axios from "axios";
import express from "express";

const undici = parseInt(process.versions.node) >= 22 ? await import("undici") : undefined;
const run = globalThis[Symbol.for("evalveto.tap")]?.run ?? ((_id, work) => work());
const BODY = JSON.stringify({ text: "é".repeat(70_000) });
const arrived = {};
const proceed = {};

async function provide(request, response) {
  const query = new URL(request.url, "http://host").searchParams;
  const [name, action] = [query.get("name"), query.get("do")];
  const body = await text(request).catch(() => "");
  const headers = request.rawHeaders.join(" ").replace(/:\d{4,}/g, "");
  arrived[name] = { headers, path: request.url.replace(/:\d{4,}/, ""), isWhole: body === BODY };
  const cut = () => (request.stream?.session ?? request.socket).destroy();
  response.sendDate = false;
  if (action === "hang") return;
  if (action === "drop") return cut();
  if (action === "slow") await run("provider", () => sleep(300));
  if (action === "gzip") return response.writeHead(200, { "content-encoding": "gzip" }).end(zlib.gzipSync("real é"));
  if (!["stream", "cut", "stall"].includes(action)) {
    return response.writeHead(action === "429" ? 429 : 200, { "X-Kind": "reply" }).end("real é");
  }
  response.writeHead(200, { "content-type": "text/event-stream" }).write("data: 1\n\n");
  await new Promise((resolve) => (proceed[name] = resolve)); // only once the app has the first event
  if (action === "cut") cut();
  if (action === "stream") response.end("data: 2\n\n");
}

async function listen(server, scheme = "http") {
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `${scheme}://127.0.0.1:${server.address().port}`;
}
const tls = { key: fs.readFileSync("key.pem"), cert: fs.readFileSync("certificate.pem") };
const plain = await listen(http.createServer(provide));
const secure = await listen(https.createServer(tls, provide), "https");
const second = await listen(http2.createServer(provide));

const headers = { "X-Key": "k", "Content-Type": "application/json", accept: "*/*" };
const post = { method: "POST", headers, body: BODY };
const fetched = async (promise, url) => {
  const response = await promise;
  const { ok, redirected, status, statusText, type } = response;
  const head = [status, statusText, ok, type, redirected, response.url === url, response.headers.get("x-kind")];
  return [head, response.body];
};
const requested = (send, write) => async (url, signal) => {
  const request = send(url, { method: "POST", headers, signal });
  write(request);
  const [response] = await once(request, "response");
  return [[response.statusCode, response.headers["x-kind"]], response];
};
const viaAxios = (options) => async (url, signal) => {
  const all = { headers, signal, responseType: "stream", validateStatus: null, proxy: false, ...options };
  const response = await axios.post(url, BODY, all);
  return [[response.status, response.headers["x-kind"]], response.data];
};
const viaHttp2 = (prepare) => async (url, signal) => {
  const { origin, pathname, search } = new URL(url);
  const session = http2.connect(origin).on("error", () => {});
  await once(session, "connect");
  const stream = session.request({ ":method": "POST", ":path": pathname + search, ...headers }, { signal });
  prepare?.(stream);
  stream.end(BODY, () => session.close());
  const [head] = await Promise.race([once(stream, "response"), once(stream, "close")]);
  return [[head?.[":status"], head?.["x-kind"]], head ? stream : []];
};
const bytes = () => Readable.from([Buffer.from(BODY).subarray(0, 99_999), Buffer.from(BODY).subarray(99_999)]);
const clients = {
  fetch: (url, signal) => fetched(fetch(url, { ...post, signal }), url),
  "fetch-request": (url, signal) => fetched(fetch(new Request(url, post), { signal }), url),
  "fetch-stream": (url, signal) =>
    fetched(fetch(url, { ...post, signal, body: Readable.toWeb(bytes()), duplex: "half" }), url),
  "fetch-changed-after": (url, signal) => {
    const init = { ...post, signal, headers: new Headers(headers), body: Buffer.from(BODY) };
    const promise = fetch(new URL(url), init);
    init.headers.set("x-key", "other");
    init.body.fill(0);
    return fetched(promise, url);
  },
  ...(undici && { undici: (url, signal) => fetched(undici.fetch(url, { ...post, signal }), url) }),
  http: requested(namedRequest, (request) => request.end(BODY)),
  "http-piped": requested(http.request, (request) => {
    request.setHeader("X-Later", ["a", "b"]).removeHeader("accept");
    bytes().pipe(request);
  }),
  https: requested(
    (url, options) => https.request(url, { ...options, ca: tls.cert }),
    (request) => request.end(BODY),
  ),
  axios: viaAxios(),
  "axios-proxy": viaAxios({ proxy: { protocol: "http", host: "127.0.0.1", port: new URL(plain).port } }),
  http2: viaHttp2(),
};
const address = (name, say, action = "", origin = plain) => `${origin}/v1/messages?name=${name}&say=${say}&do=${action}`;

async function outcome(client, name, url, action) {
  const controller = new AbortController();
  const seen = [];
  try {
    if (action === "hang") {
      const watch = setInterval(() => arrived[name] && (clearInterval(watch), controller.abort()), 20);
    }
    const [head, body] = await client(url, controller.signal);
    seen.push(head);
    for await (const piece of body) {
      seen.push(Buffer.from(piece).toString("latin1"));
      if (action === "stall") setTimeout(() => controller.abort(), 1);
      else proceed[name]?.();
    }
  } catch (error) {
    seen.push(`${error.name} ${error.code} ${error.message}`);
  }
  return { seen, arrived: arrived[name] ?? null };
}

const seen = { requests: {}, timers: {} };
const ROWS = ["go", "pass", "serve", "events", "close", "garbage"].map((say) => [say, ""]);
ROWS.push(...["429", "gzip", "stream", "cut", "drop", "hang", "stall"].map((action) => ["go", action]));
for (const [kind, client] of Object.entries(clients)) {
  const origin = { https: secure, http2: second }[kind];
  const jobs = ROWS.map(async ([say, action]) => {
    const name = `${kind}.${action || say}`;
    seen.requests[name] = await run(name, () => outcome(client, name, address(name, say, action, origin), action));
  });
  await Promise.all(jobs);
}
seen.requests.other = await outcome(clients.fetch, "other", `${plain}/orders?name=other&say=serve`);
const waiting = requested(http.request, (request) => {
  request.setHeader("expect", "100-continue").flushHeaders();
  request.on("continue", () => request.end(BODY));
});
const continued = outcome(waiting, "continue", address("continue", "serve"));

const ask = (url, init) => fetch(url, { ...post, ...init }).then((response) => response.text());
const limits = {
  none: ask,
  "none-http": clients.http,
  "none-axios": clients.axios,
  "none-after-other-traffic": async (url) => {
    await ask(`${plain}/orders`);
    await ask(url);
  },
  "none-cleared": (url) => (clearTimeout(setTimeout(() => {}, 7000)), ask(url)),
  "none-housekeeping": (url) => (setInterval(() => {}, 7000).unref(), ask(url)),
  signal: (url) => ask(url, { signal: AbortSignal.timeout(7000) }),
  any: (url) => ask(url, { signal: AbortSignal.any([AbortSignal.timeout(7000), AbortSignal.timeout(90_000)]) }),
  race: (url) => Promise.race([ask(url), new Promise((resolve) => setTimeout(resolve, 7000))]),
  sleep: (url) => Promise.race([ask(url), sleep(7000)]),
  interval: (url) => Promise.race([ask(url), new Promise((resolve) => setInterval(resolve, 7000))]),
  axios: viaAxios({ timeout: 7000 }),
  http: requested(http.request, (request) => request.setTimeout(7000).end(BODY)),
  http2: viaHttp2((stream) => stream.setTimeout(7000)),
  ...(undici && {
    dispatcher: (url) => undici.fetch(url, { ...post, dispatcher: new undici.Agent({ headersTimeout: 7000 }) }),
  }),
};
for (const [kind, client] of Object.entries(limits)) {
  const name = `limit.${kind}`;
  await run(name, () => client(address(name, "serve", "", kind === "http2" ? second : plain)));
}

// The runner says that each of these replies skipped 10 s.
const skipping = (name, signal) => ask(address(name, "skip"), { signal });
const timed = {
  "in-turn": async () => {
    const signal = AbortSignal.timeout(27_000);
    for (const turn of [1, 2, 3]) await skipping(`in-turn.${turn}`, signal);
  },
  "side-by-side": async () => {
    const signal = AbortSignal.timeout(17_000);
    await Promise.all([1, 2, 3].map((turn) => skipping(`side-by-side.${turn}`, signal)));
    await skipping("side-by-side.after", signal);
  },
  refreshed: async () => {
    const timer = setTimeout(() => {}, 17_000);
    await skipping("refreshed.first");
    timer.refresh();
    await skipping("refreshed.after");
  },
  "runs-out": async () => {
    const signal = AbortSignal.timeout(10_100);
    await skipping("runs-out.first", signal);
    return ask(address("runs-out.after", "go", "slow"), { signal });
  },
  "beside-a-real-one": async () => {
    const signal = AbortSignal.timeout(10_100);
    return (await Promise.all([skipping("beside.served"), ask(address("beside.real", "go", "slow"), { signal })]))[1];
  },
};
for (const [name, work] of Object.entries(timed)) seen.timers[name] = await run(name, work).catch((error) => error.name);
seen.requests.continue = await continued;

// Services, called over one kept connection, with a body that arrives late.
const serve = (request, response) => ask(address(request.url.slice(1), "serve")).then((said) => response.end(said));
const service = await listen(http.createServer(express().use(express.json({ limit: "1mb" }), serve)));
const agent = new http.Agent({ keepAlive: true, maxSockets: 1 });
for (const id of ["a", "b", undefined]) {
  const named = { ...headers, ...(id && { "x-evalveto-call": id }) };
  const request = http.request(`${service}/service.${id}`, { method: "POST", agent, headers: named });
  request.flushHeaders();
  await sleep(10);
  await text((await once(request.end(BODY), "response"))[0]);
}
const parse = (request, response) => request.resume().on("end", () => serve(request, response));
const session = http2.connect(await listen(http2.createServer(parse)));
await Promise.all(
  ["c", "d"].map((id) => text(session.request({ ":method": "POST", ":path": `/service.${id}`, "x-evalveto-call": id }).end(BODY))),
);
let late;
await run("over", () => {
  late = sleep(10).then(() => ask(address("service.late", "serve")));
});
await late;
await run("first-in-queue", async () => {
  late = ask(address("service.queued", "serve"));
});
await late;

fs.writeFileSync("seen.json", JSON.stringify(seen));
process.exit();
