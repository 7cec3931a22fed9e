// Node's own fetch, and that of the undici package.

const { STATUS_CODES } = require("node:http");
const Module = require("node:module");
const { aside } = require("./calls.cjs");
const { Exchange, watchedUrl } = require("./exchange.cjs");
const { replace } = require("./timers.cjs");

/** @typedef {{fetch: typeof fetch, Headers: typeof Headers, Response: typeof Response}} Library */
/** @typedef {ReadableByteStreamController} Controller */

/**
 * The least of a dispatcher's limits on a reply, which undici keeps under private symbols.
 * @param {any} dispatcher
 * @returns {number}
 */
function limitOf(dispatcher, depth = 0) {
  if (!dispatcher || typeof dispatcher !== "object" || depth > 2) return Infinity;
  const limits = Object.getOwnPropertySymbols(dispatcher).flatMap((key) => {
    const [name, value] = [key.description ?? "", dispatcher[key]];
    if (/^(headers|body) timeout$/.test(name)) return value;
    if (name === "options") return [value?.headersTimeout, value?.bodyTimeout];
    return /agent$/i.test(name) ? limitOf(value, depth + 1) : [];
  });
  return Math.min(...limits.filter((limit) => limit > 0));
}

/**
 * A copy that the app can't change while the runner is asked, as it couldn't once the real fetch had been called.
 * @param {any} init
 */
function copyOf(init) {
  const copy = { ...init };
  const { headers, body } = copy;
  if (Array.isArray(headers)) copy.headers = headers.map((pair) => [...pair]);
  else if (headers?.[Symbol.toStringTag] === "Headers") copy.headers = new headers.constructor(headers);
  else if (headers && !headers[Symbol.iterator]) copy.headers = { ...headers };
  if (ArrayBuffer.isView(body)) copy.body = Buffer.from(new Uint8Array(body.buffer, body.byteOffset, body.byteLength));
  else if (body instanceof ArrayBuffer) copy.body = Buffer.from(body.slice(0));
  return copy;
}

/**
 * Reads the body and leaves it to be sent. A form or an iterator gives nothing.
 * @param {Request | undefined} request
 * @param {any} init
 * @returns {Promise<Uint8Array | undefined>}
 */
async function bodyOf(request, init) {
  const { body } = init;
  if (typeof body === "string") return Buffer.from(body);
  if (body instanceof Uint8Array) return body;
  let source = body == null ? request?.clone() : body instanceof Blob ? body : undefined;
  if (body instanceof ReadableStream) {
    const [ours, theirs] = body.tee();
    init.body = theirs;
    source = /** @type {any} */ (new Response(ours));
  }
  return source && new Uint8Array(await source.arrayBuffer());
}

/**
 * A response that fetch itself could have made: the constructor leaves out where it came from.
 * @param {Response} response
 * @param {{url: string, redirected: boolean, type: string}} origin
 * @returns {Response}
 */
function fetched(response, { url, redirected, type }) {
  const { clone } = response;
  return Object.defineProperties(response, {
    url: { value: url, configurable: true },
    redirected: { value: redirected, configurable: true },
    type: { value: type, configurable: true },
    clone: { value: () => fetched(clone.call(response), response), configurable: true, writable: true },
  });
}

/**
 * A body that fails when the signal is aborted, until the app has read it.
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<Uint8Array | undefined> | Uint8Array | undefined} next
 * @param {(reason: unknown) => void} [cancel]
 */
function bodyFrom(signal, next, cancel) {
  /** @type {Controller} */
  let controller;
  const abort = () => controller.error(signal?.reason);
  const forget = () => signal?.removeEventListener("abort", abort);
  return new ReadableStream({
    type: "bytes",
    start(given) {
      controller = given;
      signal?.addEventListener("abort", abort, { once: true });
    },
    async pull() {
      const piece = await next();
      if (piece) return controller.enqueue(new Uint8Array(piece)); // a copy, as the stream takes its memory
      forget();
      controller.close();
      controller.byobRequest?.respond(0);
    },
    cancel(reason) {
      forget();
      cancel?.(reason);
    },
  });
}

/**
 * The reply is read as it arrives, so that the runner hears its end also from an app that never reads it.
 * @param {ReadableStream<Uint8Array>} source
 * @param {InstanceType<typeof Exchange>} exchange
 * @param {AbortSignal | undefined} signal
 * @param {() => void} done
 */
function watchedBody(source, exchange, signal, done) {
  const reader = source.getReader();
  /** @type {Promise<Uint8Array | undefined>[]} */
  const reads = [];
  const read = () => {
    const piece = reader.read().then(({ value }) => {
      if (value) exchange.data(value);
      else exchange.end();
      if (value) read();
      else done();
      return value;
    });
    piece.catch((error) => {
      exchange.fail(error);
      done();
    });
    reads.push(piece);
  };
  aside(read);
  const next = async () => {
    let piece = await reads.shift();
    while (piece?.length === 0) piece = await reads.shift();
    return piece;
  };
  return bodyFrom(signal, next, (reason) => {
    exchange.abort();
    reader.cancel(reason).catch(() => {});
  });
}

/**
 * @param {Library} library
 * @param {(init: any) => Promise<Response>} send
 * @param {URL} url
 * @param {Request | undefined} request
 * @param {any} init
 */
async function watch(library, send, url, request, init) {
  const exchange = new Exchange();
  const signal = (init.signal === undefined ? request?.signal : init.signal) ?? undefined;
  const abort = () => exchange.abort(signal?.reason?.name === "TimeoutError");
  const done = () => signal?.removeEventListener?.("abort", abort);
  try {
    signal?.addEventListener("abort", abort, { once: true });
    const headers = [...new library.Headers(init.headers ?? request?.headers)];
    const body = await bodyOf(request, init);
    const shared = [2, 1].map((version) => Reflect.get(globalThis, Symbol.for(`undici.globalDispatcher.${version}`)));
    const limit = () => Math.min(...(init.dispatcher ? [init.dispatcher] : shared).map((one) => limitOf(one)));
    const reply = body && !signal?.aborted && (await exchange.ask(url.href, headers, body, limit));
    if (reply && !signal?.aborted) {
      const pieces = reply.pieces.values();
      const stream = bodyFrom(signal, () => pieces.next().value);
      const response = new library.Response(stream, { ...reply, statusText: STATUS_CODES[reply.status] });
      done();
      return fetched(response, { url: url.href, redirected: false, type: "basic" });
    }
  } catch {
    exchange.close(false); // the real fetch says what is wrong with the request
  }
  if (!exchange.isReported) {
    done();
    return send(init);
  }
  const response = await send(init).catch((error) => {
    exchange.fail(error);
    done();
    throw error;
  });
  exchange.head(response.status, [...response.headers]);
  if (!response.body || response.status > 599) {
    exchange.end(); // no such response can be made anew
    done();
    return response;
  }
  const copy = new library.Response(watchedBody(response.body, exchange, signal, done), {
    status: response.status,
    headers: response.headers,
  });
  Object.defineProperty(copy, "statusText", { value: response.statusText, configurable: true });
  return fetched(copy, response);
}

/** @param {Library} library */
function tap(library) {
  replace(library, "fetch", (original) => (/** @type {any[]} */ ...args) => {
    const [input, init] = args;
    try {
      const request = input?.[Symbol.toStringTag] === "Request" ? input : undefined;
      const isPlain = init == null || [Object.prototype, null].includes(Object.getPrototypeOf(init));
      const url = isPlain && /^post$/i.test(init?.method ?? request?.method) && watchedUrl(request?.url ?? input);
      if (url) {
        const send = (/** @type {any} */ copy) => aside(() => original(request ?? url.href, copy));
        return watch(library, send, url, request, copyOf(init));
      }
    } catch {
      // The real fetch says what is wrong with the request.
    }
    return aside(() => original(...args));
  });
}

function install() {
  if ("fetch" in globalThis) tap(globalThis);
  // An ES module's import of a CommonJS package comes this way too.
  replace(Module.prototype, "load", (load) => {
    return /** @this {Module} */ function (/** @type {string} */ filename) {
      load.call(this, filename);
      if (filename.endsWith("/undici/index.js") && typeof this.exports.fetch === "function") tap(this.exports);
    };
  });
}

module.exports = { install };
