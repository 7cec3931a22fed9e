// Which of `{params, history, chunks, tools, session}` a function takes, as its source tells.

const KEYWORDS = ["params", "history", "chunks", "tools", "session"];
const TEXT_OR_COMMENT = /"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*'|`(?:\\.|[^`\\])*`|\/\/.*|\/\*[\s\S]*?\*\//g;

/**
 * What stands between the commas inside the first bracket.
 * @param {string} code
 */
function items(code) {
  const found = [""];
  let depth = 0;
  for (const letter of code.replace(TEXT_OR_COMMENT, (part) => (part.startsWith("/") ? " " : '""'))) {
    if (")]}".includes(letter) && --depth === 0) break;
    if (letter === "," && depth === 1) found.push("");
    else if (depth > 0) found[found.length - 1] += letter;
    if ("([{".includes(letter)) depth++;
  }
  return found.map((item) => item.trim());
}

/** @param {string} pattern such as `{history = [], tools: own, ...rest}` */
function keys(pattern) {
  return items(pattern).map((item) => (item.startsWith("...") ? "**" : item.split(/[\s:=]/)[0]));
}

/**
 * The keywords that it names, with `**` where it may pass the others on.
 * @param {Function} target
 */
export function keywordsOf(target) {
  const source = Function.prototype.toString.call(target);
  if (/^(async\s+)?[\w$]+\s*=>/.test(source)) return [];
  const [first, second = ""] = items(source);
  let named = keys(second);
  if (!second.startsWith("{")) {
    const name = /^[\w$]+/.exec(second)?.[0].replaceAll("$", "\\$");
    const uses = new RegExp(
      `(?<![\\w$.])${name}\\??\\.(\\w+)|(?:const|let|var)\\s*(\\{[^;]*?\\})\\s*=\\s*${name}\\b`,
      "g",
    );
    named = name ? [...source.matchAll(uses)].flatMap(([, key, pattern]) => key ?? keys(pattern)) : [];
    // Any other second parameter, such as `locale` or `model = "small"`, is the app's own.
    const isOurs = named.some((key) => KEYWORDS.includes(key)) || /^(ctx|context)\d*\b/.test(second);
    const isWrapper = (second || first).startsWith("...") || source.endsWith("{ [native code] }");
    if (isOurs || isWrapper) named.push("**");
  }
  return [...KEYWORDS, "**"].filter((keyword) => named.includes(keyword));
}

/**
 * Whether it fails without an object in second place.
 * @param {Function} target
 */
export function unpacksSecond(target) {
  return target.length > 1 && Boolean(items(Function.prototype.toString.call(target))[1]?.startsWith("{"));
}
