// @ts-check
// The parts of an attempt, such as its answer or its steps, beside the other side's. Some contents aren't kept.

/**
 * A text, a step or a chunk. Where both sides have a likeness, it tells whether their whole contents are equal.
 * @typedef {{ text?: string, likeness?: number, name?: string, number?: number, aside?: string }} Entry
 */

const DIFFERS = "differs; not kept";
const UNEVEN = "kept on one side only";

/** @param {(Entry | undefined)[]} pair */
function differsUnseen([before, after]) {
  if (before?.likeness === undefined || after?.likeness === undefined) return false;
  return before.text === after.text && before.likeness !== after.likeness;
}

/**
 * What can be said of two sides whose texts are equal.
 * @param {Entry[][]} sides
 */
function sameness([before, after]) {
  if (before.some((entry, at) => differsUnseen([entry, after[at]]))) return DIFFERS;
  const entries = [...before, ...after];
  if (entries.every((entry) => entry.likeness !== undefined))
    return entries.every((entry) => entry.text === undefined)
      ? "the same on both sides; not kept"
      : "the same on both sides";
  return entries.some((entry) => entry.text !== undefined) ? "alike as far as it is kept" : "not kept, and may differ";
}

/**
 * @param {string} title
 * @param {string | false} remark
 */
function partHeading(title, remark) {
  return el("h4", title, remark && el(remark === DIFFERS ? "span.differs" : "span.muted", ` · ${remark}`));
}

/**
 * An answer or an error.
 * @param {string} title
 * @param {(Entry | undefined)[]} sides
 */
function textPart(title, sides) {
  const given = sides.filter((entry) => entry !== undefined);
  if (!given.length) return null;
  const texts = sides.map((entry) => entry?.text);
  const isPair = given.length === 2;
  if (texts.every((text) => text === texts[0])) {
    if (!isPair && sides.length === 2 && texts[0] === undefined) return null; // the other side's error is shown
    if (isPair && texts[0] !== undefined && given[0].name !== given[1].name) {
      const [before, after] = given.map((entry) => (entry.name ? "JSON data" : "a string"));
      return [partHeading(title, `it was ${before}, and is now ${after} that reads the same`), textView(texts[0])];
    }
    const remark = isPair ? sameness(given.map((entry) => [entry])) : texts[0] === undefined && "not kept";
    return [partHeading(title, remark), texts[0] !== undefined && textView(texts[0])];
  }
  if (given.some((entry) => entry.text === undefined)) {
    const cell = (/** @type {Entry | undefined} */ entry) =>
      entry?.text === undefined ? el("div.muted", entry && "Not kept") : textView(entry.text);
    return [partHeading(title, isPair && UNEVEN), el("div.sides.uneven", sides.map(cell))];
  }
  const view = diffView(texts.map((text) => text ?? ""));
  const [before, after] = texts.map((text) => text && indented(text));
  const isLayout = isPair && ((before && before === after) || !view.querySelector("del, ins"));
  return [partHeading(title, isLayout && "only the layout differs"), view];
}

/**
 * @param {Entry | undefined} entry
 * @param {HTMLElement} cell
 */
function numbered(entry, cell) {
  if (!entry) return cell;
  const aside = entry.aside && el("div.aside", entry.aside);
  cell.replaceChildren(el("span.number", entry.number), el("div", [...cell.children], aside));
  cell.classList.add("entry");
  return cell;
}

/**
 * @param {Entry} entry
 * @param {() => void} [unfold]
 */
function plainEntry(entry, unfold = undefined) {
  return numbered(entry, el("div.cell.alike", markedLines(entry.text ?? "", [], "", unfold)));
}

/**
 * @param {(Entry | undefined)[]} pair
 * @param {boolean} isUneven
 * @param {number} deadline
 * @param {() => void} [unfold]
 */
function entryRow(pair, isUneven, deadline, unfold = undefined) {
  const [before, after] = pair;
  const isUnseen = differsUnseen(pair);
  if (before && after && (isUneven ? before.name === after.name : before.text === after.text && !isUnseen))
    return [plainEntry(before, unfold), plainEntry(after, unfold)];
  const texts = pair.map((entry) => entry?.text);
  const cells = changedCells(texts, deadline, unfold);
  if (isUnseen) for (const cell of cells) cell.append(el("div.differs", DIFFERS));
  return cells.map((cell, side) => numbered(pair[side], cell));
}

/**
 * Steps or chunks. They are matched by name, so one that is added moves the later numbers and marks nothing else.
 * @param {string} title
 * @param {(Entry[] | undefined)[]} given
 * @param {boolean} [isUneven] only one side has its contents, so nothing is marked
 */
function listPart(title, given, isUneven = false) {
  const sides = given.map((entries) => entries ?? []);
  if (!sides.some((entries) => entries.length)) return null;
  const shown = sides.map((entries) => JSON.stringify(entries, ["text", "number", "aside"]));
  const remark = shown[0] === shown[1] && sameness(sides);
  if (sides.length === 1 || (remark && remark !== DIFFERS))
    return [
      partHeading(title, remark),
      foldable("div.text", (unfold) => sides[0].map((entry) => plainEntry(entry, unfold))),
    ];
  const pairs = align(sides.map((entries) => entries.map((entry) => entry.name ?? ""))).flatMap(({ from, to }) => {
    const parts = sides.map((entries, side) => entries.slice(from[side], to[side]));
    const length = Math.max(parts[0].length, parts[1].length);
    return Array.from({ length }, (_, at) => parts.map((entries) => entries.at(at)));
  });
  const view = foldable("div.diff.entries", (unfold) => {
    const deadline = Date.now() + MOST_MS;
    return pairs.map((pair) => entryRow(pair, isUneven, deadline, unfold));
  });
  return [partHeading(title, isUneven ? UNEVEN : remark), view];
}
