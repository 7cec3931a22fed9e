// A request of node:http or node:https that may be a model's.

const http = require("node:http");
const net = require("node:net");
const { aside } = require("./calls.cjs");
const { Held, listOf } = require("./held.cjs");
const { replace } = require("./timers.cjs");

/** @typedef {import("./exchange.cjs").Served} Served */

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
 * @param {typeof http | typeof import("node:https")} library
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
  replace(socket, "destroy", (original) => (/** @type {unknown[]} */ ...args) => {
    held.abort(socket.isLate); // at once, while it is known whether a timer did it
    return original.apply(socket, args);
  });
  return request;
}

module.exports = { watchRequest };
