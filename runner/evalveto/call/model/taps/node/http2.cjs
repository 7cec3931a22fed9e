// A session of node:http2, and those of its requests that may be a model's.

const http2 = require("node:http2");
const { Duplex, addAbortSignal } = require("node:stream");
const { watchedUrl } = require("./exchange.cjs");
const { Held, listOf } = require("./held.cjs");
const { real, replace } = require("./timers.cjs");

/** @typedef {import("./exchange.cjs").Served} Served */

/** What the app takes for a ClientHttp2Stream. */
class StandInStream extends Duplex {
  rstCode = 0;
  timeout = 0;
  isAnswered = false;
  isLate = false;
  /** @type {NodeJS.Timeout | undefined} */
  timer;
  /** @type {http2.ClientHttp2Stream | undefined} */
  outgoing;

  /**
   * @param {http2.ClientHttp2Session} session
   * @param {URL} url
   * @param {object} headers
   * @param {() => http2.ClientHttp2Stream} send
   */
  constructor(session, url, headers, send) {
    super();
    this.session = session;
    this.sentHeaders = headers;
    this.once("response", () => {
      this.isAnswered = true;
    });
    const client = {
      headers: () => listOf(headers).filter(([name]) => name[0] !== ":"),
      limit: () => Math.min(this.timeout || Infinity, Reflect.get(session, "timeout") || Infinity),
      open: () => this.relay(send()),
      serve: (/** @type {Served} */ reply) => {
        this.emit("response", { ":status": reply.status, ...Object.fromEntries(reply.headers) }, 4);
        for (const piece of reply.pieces) this.push(piece);
        this.push(null);
      },
    };
    this.held = new Held(url, client, this);
  }

  get id() {
    return this.outgoing?.id;
  }

  /** @param {http2.ClientHttp2Stream} outgoing */
  relay(outgoing) {
    const { exchange } = this.held;
    this.outgoing = outgoing;
    for (const event of ["aborted", "continue", "frameError", "headers", "ready", "trailers"]) {
      outgoing.on(event, (...args) => this.emit(event, ...args));
    }
    outgoing.on("response", (headers, ...rest) => {
      exchange.head(Number(headers[":status"]), listOf(headers), headers["content-encoding"]);
      this.timer?.refresh();
      this.emit("response", headers, ...rest);
    });
    outgoing.on("data", (/** @type {Buffer} */ piece) => {
      exchange.data(piece);
      this.timer?.refresh();
      this.push(piece);
    });
    outgoing.on("end", () => {
      exchange.end(this.isAnswered && !outgoing.rstCode ? null : "connection");
      this.push(null);
    });
    outgoing.on("error", (error) => {
      exchange.fail(error);
      this.rstCode = outgoing.rstCode;
      this.destroy(error);
    });
    outgoing.on("close", () => {
      exchange.end("connection"); // unless it has ended
      this.rstCode = outgoing.rstCode;
      if (!this.isAnswered || !outgoing.readableEnded) this.destroy();
    });
    return outgoing;
  }

  /**
   * @param {number} milliseconds
   * @param {() => void} [callback]
   */
  setTimeout(milliseconds, callback) {
    const expire = () => {
      this.isLate = true;
      this.emit("timeout");
    };
    real.clearTimeout(this.timer);
    this.timeout = milliseconds;
    this.timer = milliseconds ? real.setTimeout(expire, milliseconds).unref() : undefined;
    if (callback && milliseconds) this.once("timeout", callback);
    return this;
  }

  /** @param {() => void} [callback] */
  close(code = 0, callback = undefined) {
    this.rstCode = code;
    if (callback) this.once("close", callback);
    this.destroy();
  }

  _read() {}

  /** @type {Duplex["_write"]} */
  _write(piece, _encoding, done) {
    this.held.write(Buffer.from(piece));
    done();
  }

  /** @type {Duplex["_final"]} */
  _final(done) {
    this.held.end();
    done();
  }

  /** @type {Duplex["_destroy"]} */
  _destroy(error, done) {
    real.clearTimeout(this.timer);
    this.held.abort(this.isLate);
    this.outgoing?.close(this.rstCode || http2.constants.NGHTTP2_CANCEL);
    done(error);
  }
}

/**
 * @param {http2.ClientHttp2Session} session
 * @param {string} origin
 */
function tapSession(session, origin) {
  /** @type {Set<StandInStream>} */
  const streams = new Set();
  /** @type {(() => void)[]} */
  const closings = [];
  replace(session, "request", (original) => (/** @type {any} */ given, /** @type {any} */ options) => {
    const url =
      given?.[":method"] === "POST" && !session.closed && !session.destroyed && watchedUrl(given[":path"], origin);
    if (!url || options?.endStream || options?.waitForTrailers) return original.call(session, given, options);
    const headers = { ...given };
    const stream = new StandInStream(session, url, headers, () => original.call(session, headers, options));
    if (options?.signal) addAbortSignal(options.signal, stream);
    const release = () => {
      if (streams.delete(stream) && !streams.size) for (const close of closings.splice(0)) close();
    };
    streams.add(stream.on("close", release));
    return stream;
  });
  // A session that is closed gracefully finishes the requests that it has been given.
  replace(session, "close", (original) => (/** @type {unknown} */ callback) => {
    const close = () => original.call(session, callback);
    if (streams.size) closings.push(close);
    else close();
  });
  replace(session, "destroy", (original) => (/** @type {unknown[]} */ ...args) => {
    const error = args[0] instanceof Error ? args[0] : undefined;
    for (const stream of streams) if (!stream.outgoing && !stream.isAnswered) stream.destroy(error);
    return original.apply(session, args);
  });
}

module.exports = { tapSession };
