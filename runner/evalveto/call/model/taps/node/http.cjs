// Where node:http, https and http2 are tapped. The rest loads when it is needed, since a command starts for each call.

const http = require("node:http");
const http2 = require("node:http2");
const https = require("node:https");
const { urlToHttpOptions } = require("node:url");
const { watchedUrl } = require("./exchange.cjs");
const { replace } = require("./timers.cjs");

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
          const url = !options.socketPath && watchedUrl(options.path, `${scheme}//${host}:${options.port || ""}`);
          if (url) {
            if (options.headers?.constructor === Object) options.headers = { ...options.headers };
            return require("./http1.cjs").watchRequest(library, original, options, url, callback);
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
    try {
      require("./http2.cjs").tapSession(session, new URL(authority).origin);
    } catch {
      // Its address is no URL, so it goes unseen.
    }
    return session;
  });
}

module.exports = { install };
