// @ts-check
// An input or an answer, laid out for reading.

const MOST_CHARACTERS = 50000;

/**
 * JSON with one value to a line. It works on the text, so that numbers and the order of keys stay as they were written.
 * @param {string} text
 */
function indented(text) {
  try {
    if (typeof JSON.parse(text) !== "object") return undefined;
  } catch {
    return undefined;
  }
  let depth = 0;
  const lineBreak = (/** @type {number} */ step) => {
    depth += step;
    return `\n${"  ".repeat(Math.min(depth, 20))}`;
  };
  return text.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\[\s*\]|\{\s*\}|[{}[\],:]|\s+/g, (token) => {
    if (token[0] === '"') return JSON.stringify(JSON.parse(token));
    if (token === "{" || token === "[") return token + lineBreak(1);
    if (token === "}" || token === "]") return lineBreak(-1) + token;
    return token === "," ? token + lineBreak(0) : token === ":" ? ": " : token.replace(/\s/g, "");
  });
}

/** @param {string} text */
function textView(text) {
  const whole = indented(text) ?? text;
  const over = whole.length - MOST_CHARACTERS;
  const rest = over > 0 && el("div.muted", `… ${counted(over, "more character")} in the JSON report`);
  return el(
    "div.text",
    whole
      .slice(0, MOST_CHARACTERS)
      .split("\n")
      .map((line) => el("div.line", line)),
    rest,
  );
}

for (const source of document.querySelectorAll("pre.whole")) source.replaceWith(textView(source.textContent ?? ""));
