// Two texts side by side: lines are matched first, then the words of lines that changed.

const MOST_COMPARISONS = 1e6;
const MOST_CHARACTERS = 50000;

// Works on the text, so that numbers and the order of keys stay as the app wrote them.
function indented(text) {
  try {
    if (text.length > MOST_CHARACTERS || typeof JSON.parse(text) !== "object") return text;
  } catch {
    return text;
  }
  let depth = 0;
  const lineBreak = (step) => "\n" + "  ".repeat(Math.min((depth += step), 20));
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\s*\]|\{\s*\}|[{}[\],:]|\s+/g, (token) => {
    if (token[0] === '"') return JSON.stringify(JSON.parse(token));
    if (token === "{" || token === "[") return token + lineBreak(1);
    if (token === "}" || token === "]") return lineBreak(-1) + token;
    return token === "," ? token + lineBreak(0) : token === ":" ? ": " : token.trim();
  });
}

function shortened(text) {
  const over = text.length - MOST_CHARACTERS;
  return over > 0 ? `${text.slice(0, MOST_CHARACTERS)}\n… ${counted(over, "more character")} in the JSON report` : text;
}

// Runs of {same, left, right}, by the longest common subsequence.
function align(left, right) {
  const width = right.length + 1;
  const affordable = left.length * right.length <= MOST_COMPARISONS;
  const common = new Uint16Array(affordable ? (left.length + 1) * width : 0);
  for (let i = left.length - 1; affordable && i >= 0; i--)
    for (let j = right.length - 1, at = i * width + j; j >= 0; j--, at--)
      common[at] = left[i] === right[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
  const runs = [];
  for (let i = 0, j = 0; i < left.length || j < right.length; ) {
    const same = left[i] === right[j];
    if (runs.at(-1)?.same !== same) runs.push({ same, left: [], right: [] });
    const both = same || !affordable;
    const leftGoes = j === right.length || common[(i + 1) * width + j] >= common[i * width + j + 1];
    if (i < left.length && (both || leftGoes)) runs.at(-1).left.push(left[i++]);
    else if (!both) runs.at(-1).right.push(right[j++]);
    if (both && j < right.length) runs.at(-1).right.push(right[j++]);
  }
  return runs;
}

function changedLine(before, after) {
  const words = (line) => line?.match(/[\p{L}\p{N}_]+|[^]/gu) ?? [];
  const runs = align(words(before), words(after));
  const side = (line, kind, name, mark) =>
    line === undefined
      ? el("div.line.absent")
      : el(`div.line.${kind}`, runs.map((run) => run[name].length > 0 && (run.same ? run[name].join("") : el(mark, run[name].join("")))));
  return [side(before, "removed", "left", "del"), side(after, "added", "right", "ins")];
}

// One text, or two to compare.
function textView(texts) {
  if (texts.length === 1 || texts[0] === texts[1]) return el("pre", shortened(indented(texts[0])));
  const isJson = texts.map((text) => indented(text) !== text);
  const laidOut = texts.map(indented);
  // Where only one side is JSON, or only the spacing changed, the answers are compared as they came.
  const shown = (isJson[0] === isJson[1] || texts.includes("")) && laidOut[0] !== laidOut[1] ? laidOut : texts;
  const cells = align(...shown.map((text) => (text ? shortened(text).split("\n") : []))).map(({ same, left, right }) =>
    Array.from({ length: Math.max(left.length, right.length) }, (_, at) =>
      same ? [el("div.line", left[at]), el("div.line", right[at])] : changedLine(left[at], right[at]),
    ),
  );
  return el("div.diff", cells);
}
