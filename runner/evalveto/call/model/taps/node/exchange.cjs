// One request's talk with the runner. Nothing here throws at the app: what goes wrong leaves the request unwatched.

const net = require("node:net");
const { aside, current } = require("./calls.cjs");
const { Wait, real } = require("./timers.cjs");

/** @typedef {[string, string][]} HeaderList */
/** @typedef {{status: number, headers: HeaderList, pieces: Buffer[]}} Served */
/** @typedef {{kind: string, head: any, body: Buffer}} Frame */

const SOCKET = process.env.EVALVETO_WATCH ?? "";
const PATHS = new RegExp(process.env.EVALVETO_WATCH_PATHS ?? "");
const PREFIX = 9; // a frame's kind and two lengths
const NOTHING = Buffer.alloc(0);
const FRAMING = new Set(["connection", "content-encoding", "content-length", "keep-alive", "transfer-encoding"]);
/** @type {Record<string, string>} */
const DECODERS = {
  br: "brotliDecompressSync",
  deflate: "inflateSync",
  gzip: "gunzipSync",
  zstd: "zstdDecompressSync",
};

/** @type {Set<Line>} */
const idle = new Set();
/** @type {Set<Exchange>} */
const reporting = new Set();

/**
 * The address, if it may be a model's. A request to a proxy has a whole one for its path.
 * @param {unknown} path
 * @param {string} [origin]
 */
function watchedUrl(path, origin = "") {
  try {
    const url = new URL(String(path).startsWith("/") ? origin + path : String(path));
    return PATHS.test(url.pathname) ? url : undefined;
  } catch {
    return undefined;
  }
}

/** A connection to the runner. It keeps the process alive only while an answer is awaited. */
class Line {
  /** @type {Buffer[]} */
  received = [];
  lacking = PREFIX;
  /** @type {(frame?: Frame) => void} */
  answer = () => {};

  constructor() {
    this.socket = aside(() => net.connect(SOCKET));
    this.socket.on("data", (/** @type {Buffer} */ piece) => this.take(piece));
    this.socket.on("error", () => {});
    this.socket.on("close", () => {
      idle.delete(this);
      this.answer();
    });
  }

  /** @param {Buffer} piece */
  take(piece) {
    this.received.push(piece);
    this.lacking -= piece.length;
    if (this.lacking > 0) return;
    const frame = Buffer.concat(this.received);
    const bodyAt = PREFIX + frame.readUInt32BE(1);
    this.received = [frame];
    this.lacking = bodyAt + frame.readUInt32BE(5) - frame.length;
    if (this.lacking > 0) return;
    this.received = [];
    this.lacking = PREFIX;
    this.socket.unref();
    const head = frame.toString("utf8", PREFIX, bodyAt);
    this.answer({ kind: frame.toString("latin1", 0, 1), head, body: frame.subarray(bodyAt) });
  }

  /**
   * @param {string} kind
   * @param {object | null} head
   * @param {Uint8Array} body
   */
  send(kind, head, body = NOTHING) {
    const json = head ? JSON.stringify(head) : "";
    const start = Buffer.from(kind.padEnd(PREFIX) + json);
    start.writeUInt32BE(start.length - PREFIX, 1);
    start.writeUInt32BE(body.length, 5);
    // What Node queues is lost at process.exit, so this write blocks, as those to the standard output do.
    const handle = /** @type {any} */ (this.socket)._handle;
    handle?.setBlocking?.(true);
    this.socket.write(Buffer.concat([start, body]));
    handle?.setBlocking?.(false);
  }

  /**
   * @param {object} ask
   * @param {Uint8Array} body
   * @returns {Promise<Frame | undefined>}
   */
  ask(ask, body) {
    idle.delete(this);
    return new Promise((resolve) => {
      this.answer = resolve;
      this.socket.ref();
      this.send("A", ask, body);
    });
  }
}

/**
 * A stream of events is served an event at a time, as it would arrive.
 * @param {number} status
 * @param {HeaderList} listed
 * @param {Buffer} body
 * @returns {Served}
 */
function served(status, listed, body) {
  const headers = listed.filter(([name]) => !FRAMING.has(name));
  const pieces = [];
  let start = 0;
  if (headers.some(([name, value]) => name === "content-type" && value.includes("event-stream"))) {
    for (const { index, 0: gap } of body.toString("latin1").matchAll(/\n\r?\n/g)) {
      pieces.push(body.subarray(start, index + gap.length));
      start = index + gap.length;
    }
  } else headers.push(["content-length", String(body.length)]);
  if (start < body.length) pieces.push(body.subarray(start));
  return { status, headers, pieces };
}

class Exchange {
  call = current();
  isOver = false;
  /** @type {Line | undefined} */
  line;
  /** @type {InstanceType<typeof Wait> | undefined} */
  wait;
  encoding = "";
  /** @type {Uint8Array[]} */
  encoded = [];

  get isReported() {
    return reporting.has(this);
  }

  /**
   * Gives the reply to serve. Without one, the request goes to the provider, and the other methods are told of it.
   * @param {string} url
   * @param {HeaderList} headers
   * @param {Uint8Array} body
   * @param {() => number} limit the least of the client's own time-outs, in milliseconds
   * @returns {Promise<Served | undefined>}
   */
  async ask(url, headers, body, limit) {
    // A timer may be set just after the request began. And a queue starts a job in the call of the last, as that ends.
    await new Promise((resolve) => real.setImmediate(resolve));
    try {
      if (this.isOver) return;
      this.wait = new Wait(this.call);
      const left = Math.min(this.wait.left, limit());
      const timeout = left < Infinity ? Math.max(0, left / 1000) : null;
      const [line = new Line()] = idle;
      this.line = line;
      const frame = await line.ask({ url, headers, call: this.call.id, timeout }, body);
      if (this.isOver) return;
      if (frame?.kind === "G") {
        reporting.add(this);
        return;
      }
      const head = frame?.kind === "S" && JSON.parse(frame.head);
      this.close(Boolean(frame), 1000 * (head.skipped ?? 0));
      return frame && head ? served(head.status, head.headers, frame.body) : undefined;
    } catch {
      this.close(false);
    }
  }

  /**
   * @param {number} status
   * @param {HeaderList} headers
   * @param {string} [encoding] of the pieces to come
   */
  head(status, headers, encoding = "") {
    if (!this.isReported) return;
    this.encoding = encoding.toLowerCase().replace("identity", "");
    this.line?.send("H", { status, headers: headers.filter(([name]) => !FRAMING.has(name) && name[0] !== ":") });
  }

  /** @param {Uint8Array} piece */
  data(piece) {
    if (!this.isReported) return;
    if (this.encoding) this.encoded.push(piece);
    else this.line?.send("D", null, piece);
  }

  /** @param {"connection" | "timeout" | null} broke */
  end(broke = null) {
    if (!this.isReported) return this.close(false);
    try {
      if (this.encoded.length && !broke) {
        const zlib = /** @type {any} */ (require("node:zlib"));
        this.line?.send("D", null, zlib[DECODERS[this.encoding]](Buffer.concat(this.encoded)));
      }
      this.line?.send("E", { broke });
      this.close(true);
    } catch {
      this.close(false);
    }
  }

  /** @param {any} error from the HTTP library */
  fail(error) {
    const { code } = error?.cause ?? error ?? {};
    this.end(/^UND_ERR_(HEADERS|BODY)_TIMEOUT$/.test(code) ? "timeout" : "connection");
  }

  /**
   * The app ends it: at a limit of its own, or because it has read enough.
   * @param {boolean} isLate whether the client is known to have timed out
   */
  abort(isLate = false) {
    this.end(isLate || this.call.isRinging ? "timeout" : null);
  }

  /** @param {boolean} isWhole whether the runner has heard the exchange out, so that its line can carry the next */
  close(isWhole, skipped = 0) {
    if (this.isOver) return;
    this.isOver = true;
    reporting.delete(this);
    this.wait?.end(skipped);
    if (isWhole && this.line && !this.line.socket.destroyed) idle.add(this.line);
    else this.line?.socket.destroy();
  }
}

// A command may exit on a stream's last event, before its end has arrived.
process.on("exit", () => {
  for (const exchange of reporting) exchange.end();
});

module.exports = { Exchange, watchedUrl };
