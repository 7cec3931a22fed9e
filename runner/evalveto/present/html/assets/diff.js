// @ts-check
// Two texts side by side: lines are matched first, then the words of the lines that changed. Spacing is no change.

/** @typedef {{ count: number, added: boolean, removed: boolean }} Edit */
/** @typedef {{ diffArrays(left: string[], right: string[], options: { timeout: number }): Edit[] | undefined }} JsDiff */
/** @typedef {{ same: boolean, from: number[], to: number[] }} Run each position is given for both sides */

const MOST_MS = 1000; // for one pair of texts; what is then left unmatched counts as changed
const NEAR = { lines: 3, characters: 120 }; // what stays in view on each side of a change
const SIDE_MARKS = [
  { line: "removed", word: "del" },
  { line: "added", word: "ins" },
];

/**
 * Where two lists agree, and where they don't.
 * @param {string[][]} lists
 * @param {number} [deadline]
 * @returns {Run[]}
 */
function align([left, right], deadline = Date.now() + MOST_MS) {
  const { diffArrays } = /** @type {JsDiff} */ (Reflect.get(globalThis, "Diff"));
  const edits = diffArrays(left, right, { timeout: Math.max(0, deadline - Date.now()) });
  if (!edits) return [{ same: false, from: [0, 0], to: [left.length, right.length] }];
  /** @type {Run[]} */
  const runs = [];
  for (const { count, added, removed } of edits) {
    const last = runs.at(-1);
    const from = last?.to ?? [0, 0];
    const to = [from[0] + (added ? 0 : count), from[1] + (removed ? 0 : count)];
    const same = !added && !removed;
    if (last?.same === same) last.to = to;
    else runs.push({ same, from, to });
  }
  return runs;
}

/**
 * A text's lines, with the given ranges marked.
 * @param {string} text
 * @param {number[][]} [ranges]
 * @param {string} [mark]
 * @param {() => void} [unfold] with it, a long way between two marks is folded
 */
function markedLines(text, ranges = [], mark = "", unfold = undefined) {
  const lines = [el("div.line")];
  const add = (/** @type {string} */ part, /** @type {string} */ element = "") => {
    part.split("\n").forEach((piece, at) => {
      if (at) lines.push(el("div.line"));
      lines[lines.length - 1].append(element && piece ? el(element, piece) : piece);
    });
  };
  const near = (/** @type {string} */ part, /** @type {number[]} */ ...lines) =>
    part
      .split("\n")
      .slice(...lines)
      .join("\n");
  let done = 0;
  for (const [at, [start, end]] of [...ranges, [text.length, text.length]].entries()) {
    const between = text.slice(done, start);
    // Whole words, and nothing of the text's own start and end, where no change is near.
    const head =
      at || !ranges.length
        ? near(between.slice(0, NEAR.characters).replace(/\s\S{1,20}$|[\ud800-\udbff]$/, ""), 0, NEAR.lines)
        : "";
    const tail =
      at < ranges.length
        ? near(between.slice(-NEAR.characters).replace(/^\S{1,20}\s|^[\udc00-\udfff]/, ""), -NEAR.lines)
        : "";
    const far = between.length - head.length - tail.length;
    if (unfold && far > NEAR.characters) {
      add(head);
      lines[lines.length - 1].append(button("button.fold", unfold, `${counted(far, "character")} alike`));
      add(tail);
    } else add(between);
    add(text.slice(start, end), mark);
    done = end;
  }
  return lines;
}

/**
 * One row of the diff. A side that lacks the text has `undefined`.
 * @param {(string | undefined)[]} texts
 * @param {number} [deadline]
 * @param {() => void} [unfold]
 */
function changedCells(texts, deadline = undefined, unfold = undefined) {
  const segmenter = new Intl.Segmenter(undefined, { granularity: "word" });
  const words = texts.map((text) =>
    Array.from(segmenter.segment(text ?? ""), ({ segment, index }) => ({ segment, index })).filter(({ segment }) =>
      segment.trim(),
    ),
  );
  const changes = align(
    words.map((side) => side.map((word) => word.segment)),
    deadline,
  ).filter((run) => !run.same);
  return texts.map((text, side) => {
    if (text === undefined) return el("div.cell.absent");
    const ranges = changes
      .filter(({ from, to }) => to[side] > from[side])
      .map(({ from, to }) => [words[side][from[side]], words[side][to[side] - 1]])
      .map(([first, last]) => [first.index, last.index + last.segment.length]);
    // An empty range keeps the place of the other side's words in view.
    const places = changes
      .filter(({ from, to }) => to[side] === from[side])
      .map(({ from }) => words[side][from[side]]?.index ?? text.length)
      .map((place) => [place, place]);
    const marks = [...ranges, ...places].sort((one, other) => one[0] - other[0]);
    return el(`div.cell.${SIDE_MARKS[side].line}`, markedLines(text, marks, SIDE_MARKS[side].word, unfold));
  });
}

/**
 * @param {string[]} texts
 * @param {() => void} [unfold] with it, what is far from any change is folded
 */
function diffRows(texts, unfold = undefined) {
  const deadline = Date.now() + MOST_MS;
  const lines = texts.map((text) => (text ? text.split("\n") : []));
  const runs = align(
    lines.map((side) => side.map((line) => line.trim())),
    deadline,
  );
  return runs.map(({ same, from, to }, at) => {
    const parts = lines.map((side, which) => side.slice(from[which], to[which]));
    if (!same)
      return changedCells(
        parts.map((part) => (part.length ? part.join("\n") : undefined)),
        deadline,
        unfold,
      );
    const cells = (/** @type {number} */ start, /** @type {number} */ end) =>
      end > start &&
      parts.map((part) => el("div.cell.alike", markedLines(part.slice(start, end).join("\n"), [], "", unfold)));
    const { length } = parts[0];
    const [head, tail] = [at ? NEAR.lines : 0, at < runs.length - 1 ? NEAR.lines : 0];
    if (!unfold || runs.length === 1 || length <= 4 * NEAR.lines) return cells(0, length);
    const fold = button("button.fold", unfold, `${counted(length - head - tail, "line")} alike`);
    return [cells(0, head), fold, cells(length - tail, length)];
  });
}

/**
 * Of two texts that differ. Where only one is JSON, or both are the same JSON, they are shown as they came.
 * @param {string[]} texts
 */
function diffView(texts) {
  const [before, after] = texts.map((text) => text && indented(text));
  const shown = before !== undefined && after !== undefined && before !== after ? [before, after] : texts;
  return foldable("div.diff", (unfold) => diffRows(shown, unfold));
}

/**
 * Any of its folds opens them all.
 * @param {string} description
 * @param {(unfold?: () => void) => unknown[]} rows
 */
function foldable(description, rows) {
  const view = Object.assign(el(description), { tabIndex: -1 });
  const unfold = () => {
    view.replaceChildren(...el("div", rows()).children);
    setDirections(view);
    view.focus();
  };
  view.append(...el("div", rows(unfold)).children);
  return view;
}
