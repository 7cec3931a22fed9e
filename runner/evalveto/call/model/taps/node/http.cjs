// The clients of node:http, https and http2.
//
// A request can't simply be held back while the runner is asked: libraries wait for its socket, and only then write
// their body or set their timers. So the app gets a stand-in, and the same request is made anew if it is to go out.

const http = require("node:http");
const http2 = require("node:http2");
const https = require("node:https");
const net = require("node:net");
const { Duplex, addAbortSignal } = require("node:stream");
const { urlToHttpOptions } = require("node:url");
const { aside } = require("./calls.cjs");
const { Exchange, isWatched } = require("./exchange.cjs");
const { real, replace } = require("./timers.cjs");

/** @typedef {import("./exchange.cjs").HeaderList} HeaderList */
/** @typedef {import("./exchange.cjs").Served} Served */

const PATIENCE = 1000; // milliseconds; an app that hasn't finished its request by then may be waiting for the server

/**
 * @param {object} headers
 * @returns {HeaderList}
 */
function listOf(headers) {
  return Object.entries(headers).flatMap(([name, value]) =>
    [value ?? []].flat().map((one) => /** @type {[string, string]} */ ([name.toLowerCase(), String(one)])),
  );
}

/** A request's body, kept until it is whole and the runner has answered. */
class Held {
  exchange = new Exchange();
  /** @type {Buffer[]} */
  pieces = [];
  isEnded = false;
  /** @type {import("node:stream").Writable | undefined} */
  outgoing;

  /**
   * @param {URL} url
   * @param {{headers(): HeaderList, limit(): number, serve(reply: Served): void, open(): any}} client
   * @param {{destroyed: boolean, destroy(error?: any): void}} standIn
   */
  constructor(url, client, standIn) {
    this.url = url;
    this.client = client;
    this.standIn = standIn;
    this.patience = real.setTimeout(() => this.settle(undefined), PATIENCE);
  }

  /** @param {Buffer} piece */
  write(piece) {
    if (this.outgoing) this.outgoing.write(piece);
    else this.pieces.push(piece);
  }

  async end() {
    if (this.isEnded) return;
    this.isEnded = true;
    real.clearTimeout(this.patience);
    if (this.outgoing) return void this.outgoing.end();
    const { url, client, pieces } = this;
    this.settle(await this.exchange.ask(url.href, client.headers(), Buffer.concat(pieces), client.limit));
  }

  /** @param {Served | undefined} reply */
  settle(reply) {
    if (this.standIn.destroyed) return;
    try {
      if (reply) return this.client.serve(reply);
      const outgoing = this.client.open();
      this.outgoing = outgoing;
      for (const piece of this.pieces.splice(0)) outgoing.write(piece);
      if (this.isEnded) outgoing.end();
      else outgoing.flushHeaders?.();
    } catch (error) {
      this.standIn.destroy(error);
    }
  }

  /** @param {boolean} isLate */
  abort(isLate) {
    real.clearTimeout(this.patience);
    this.exchange.abort(isLate);
  }
}

/** What a ClientRequest takes for its connection. It drops what is written, and is given the reply to parse. */
class StandInSocket extends net.Socket {
  isChunked = false;
  isLate = false;

  _read() {}

  /** @type {net.Socket["_write"]} */
  _write(_piece, _encoding, done) {
    done();
  }

  /** @type {NonNullable<net.Socket["_writev"]>} */
  _writev(_pieces, done) {
    done();
  }

  /** @param {string | Buffer} bytes */
  receive(bytes) {
    if (this.destroyed) return;
    if (this.timeout) this.setTimeout(this.timeout);
    this.push(bytes, "latin1");
  }

  /**
   * @param {number} status
   * @param {string} reason
   * @param {string[][]} headers
   */
  receiveHead(status, reason, headers) {
    this.isChunked = headers.some(([name, value]) => /^transfer-encoding$/i.test(name) && /chunked/i.test(value));
    this.receive([`HTTP/1.1 ${status} ${reason}`, ...headers.map((pair) => pair.join(": ")), "\r\n"].join("\r\n"));
  }

  /** @param {Buffer} piece */
  receiveData(piece) {
    this.receive(this.isChunked ? `${piece.length.toString(16)}\r\n${piece.toString("latin1")}\r\n` : piece);
  }

  receiveEnd() {
    if (this.isChunked) this.receive("0\r\n\r\n");
    this.push(null);
  }
}

/**
 * @param {typeof http | typeof https} library
 * @param {(...args: any[]) => http.ClientRequest} send
 * @param {any} options
 * @param {URL} url
 * @param {unknown} callback
 */
function watchRequest(library, send, options, url, callback) {
  const agent = options.agent || library.globalAgent;
  const socket = Object.assign(new StandInSocket(), url.protocol === "https:" && { encrypted: true, authorized: true });
  const addRequest = (/** @type {any} */ request) => {
    socket.setTimeout(request.timeout ?? agent.options?.timeout ?? 0);
    request.onSocket(socket);
  };
  const request = send({ ...options, agent: Object.create(agent, { addRequest: { value: addRequest } }) }, callback);
  Object.assign(request, { agent });

  const open = () => {
    const outgoing = aside(() => send(options));
    if (!outgoing.headersSent) {
      for (const name of outgoing.getHeaderNames()) if (!request.hasHeader(name)) outgoing.removeHeader(name);
      for (const name of request.getRawHeaderNames()) outgoing.setHeader(name, request.getHeader(name) ?? "");
      // Node states the length where `end` is given the whole body, and sends chunks otherwise.
      Object.assign(outgoing, { _contentLength: /** @type {any} */ (request)._contentLength });
    }
    const fail = (/** @type {Error} */ error) => {
      exchange.fail(error);
      socket.destroy(error);
    };
    outgoing.on("error", fail);
    outgoing.on("continue", () => request.emit("continue"));
    outgoing.on("response", (response) => {
      const { statusCode = 0, rawHeaders: raw } = response;
      exchange.head(statusCode, listOf(response.headers), response.headers["content-encoding"]);
      const pairs = raw.flatMap((name, at) => (at % 2 ? [] : [[name, raw[at + 1]]]));
      socket.receiveHead(statusCode, response.statusMessage ?? "", pairs);
      response.on("data", (piece) => {
        exchange.data(piece);
        // The app may leave on the last byte of a reply whose length it knows.
        if (response.complete && !response.readableLength) exchange.end();
        socket.receiveData(piece);
      });
      response.on("end", () => {
        exchange.end();
        socket.receiveEnd();
      });
      response.on("error", (error) => {
        exchange.fail(error);
        socket.push(null);
      });
      socket.on("close", () => response.complete || outgoing.destroy());
    });
    socket.on("close", () => /** @type {any} */ (outgoing).res || outgoing.destroy());
    return outgoing;
  };
  const serve = (/** @type {Served} */ { status, headers, pieces }) => {
    const chunked = headers.some(([name]) => name === "content-length") ? [] : [["transfer-encoding", "chunked"]];
    socket.receiveHead(status, http.STATUS_CODES[status] ?? "", [...headers, ...chunked]);
    for (const piece of pieces) socket.receiveData(piece);
    socket.receiveEnd();
  };
  // The global agent has a time-out that does nothing unless the app listens for it.
  const limit = () => {
    const isIdle = agent === library.globalAgent && socket.timeout === agent.options?.timeout;
    return (isIdle && !request.listenerCount("timeout") ? 0 : socket.timeout) || Infinity;
  };
  const headers = () => {
    const lines = String(/** @type {any} */ (request)._header).matchAll(/\n([^:]+): (.*)/g);
    return [...lines].map(([, name, value]) => /** @type {[string, string]} */ ([name.toLowerCase(), value]));
  };
  const held = new Held(url, { headers, limit, open, serve }, socket);
  const { exchange } = held;

  for (const method of ["write", "end"]) {
    replace(request, method, (original) => (/** @type {any[]} */ ...args) => {
      const [piece, encoding] = args;
      const wasEnded = request.writableEnded;
      const result = original.apply(request, args);
      if (wasEnded) return result;
      if (typeof piece === "string")
        held.write(Buffer.from(piece, typeof encoding === "string" ? /** @type {any} */ (encoding) : "utf8"));
      else if (piece instanceof Uint8Array) held.write(Buffer.from(piece));
      if (method === "end") held.end();
      return result;
    });
  }
  socket.on("timeout", () => {
    socket.isLate = limit() < Infinity;
  });
  socket.on("free", () => socket.destroy());
  socket.on("close", () => held.abort(socket.isLate));
  return request;
}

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
    const url = given?.[":method"] === "POST" && !session.closed && !session.destroyed && urlOf(given[":path"], origin);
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

/**
 * The address, if it may be a model's. A request to a proxy has a whole one for its path.
 * @param {unknown} path
 * @param {string} origin
 */
function urlOf(path, origin) {
  try {
    const url = new URL(String(path).startsWith("/") ? origin + path : String(path));
    return isWatched(url) ? url : undefined;
  } catch {
    return undefined;
  }
}

function install() {
  for (const library of [http, https]) {
    replace(library, "request", (original) => (/** @type {any[]} */ ...args) => {
      try {
        const hasUrl = typeof args[0] === "string" || args[0] instanceof URL;
        const [given, callback] = hasUrl ? args.slice(1) : args;
        if (/^post$/i.test(given?.method)) {
          const options = { ...(hasUrl && urlToHttpOptions(new URL(args[0]))), ...given };
          const host = String(options.hostname || options.host || "localhost").replace(/^[^[].*:.*$/, "[$&]");
          const scheme = options.protocol || (library === https ? "https:" : "http:");
          const url = !options.socketPath && urlOf(options.path, `${scheme}//${host}:${options.port || ""}`);
          if (url) {
            if (options.headers?.constructor === Object) options.headers = { ...options.headers };
            return watchRequest(library, original, options, url, callback);
          }
        }
      } catch {
        // The real one says what is wrong with the request.
      }
      return original(...args);
    });
  }
  replace(http2, "connect", (original) => (/** @type {any[]} */ ...args) => {
    const session = original(...args);
    const [authority] = args;
    tapSession(session, typeof authority === "string" ? new URL(authority).origin : authority.origin);
    return session;
  });
}

module.exports = { install };
