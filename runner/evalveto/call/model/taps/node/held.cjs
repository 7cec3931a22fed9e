// What the clients of HTTP/1 and HTTP/2 have in common.
//
// A request can't simply be held back while the runner is asked: libraries wait for its socket, and only then write
// their body or set their timers. So the app gets a stand-in, and the same request is made anew if it is to go out.

const { Exchange } = require("./exchange.cjs");
const { real } = require("./timers.cjs");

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

module.exports = { Held, listOf };
