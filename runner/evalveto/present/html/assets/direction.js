// @ts-check
// Right-to-left text on a left-to-right page. Left alone, a Latin word in an Arabic sentence swaps its two halves.

const RTL = "\\p{sc=Arabic}\\p{sc=Hebrew}\\p{sc=Syriac}\\p{sc=Thaana}\\p{sc=Nko}\\p{sc=Adlam}";
const HAS_RTL = new RegExp(`[${RTL}]`, "u");
const RTL_STRETCH = new RegExp(`[${RTL}](?:.*[${RTL}])?`, "su");
const QUOTED = /"(?:[^"\\\n]|\\.)*"/g;
const OWN_DIRECTION = "code, bdi, .line, .id, .gist, p, li, div, pre, th, td, h1, h2, summary, section";

/**
 * By most of its words, since the first may be a brand's name.
 * @param {string} text
 */
function isRightToLeft(text) {
  const words = text.match(/[\p{L}\p{M}]+/gu) ?? [];
  return words.length > 0 && 2 * words.filter((word) => HAS_RTL.test(word)).length >= words.length;
}

/**
 * Makes a part of the text that these nodes hold read from right to left.
 * @param {Text[]} nodes
 * @param {number} start
 * @param {number} end
 */
function turnAround(nodes, start, end) {
  const range = new Range();
  let passed = 0;
  for (const node of nodes) {
    if (passed <= start) range.setStart(node, Math.min(start - passed, node.length));
    if (passed < end) range.setEnd(node, Math.min(end - passed, node.length));
    passed += node.length;
  }
  const isolated = Object.assign(document.createElement("bdi"), { dir: "rtl" });
  isolated.append(range.extractContents());
  range.insertNode(isolated);
}

/**
 * The element's text nodes, without those of elements that have a direction of their own.
 * @param {Element} element
 * @returns {Text[]}
 */
function ownText(element) {
  return [...element.childNodes].flatMap((node) => {
    if (node instanceof Text) return [node];
    return node instanceof Element && !node.matches(`${OWN_DIRECTION}, script`) ? ownText(node) : [];
  });
}

/**
 * A quoted string, as in JSON or in a failure's detail, reads by itself. So does a user's sentence among our words.
 * @param {Element} root
 */
function setDirections(root) {
  for (const element of root.querySelectorAll(OWN_DIRECTION)) {
    const text = ownText(element)
      .map((node) => node.data)
      .join("");
    if (!HAS_RTL.test(text)) continue;
    const unquoted = text.replace(QUOTED, (quoted) => " ".repeat(quoted.length));
    const stretch = RTL_STRETCH.exec(unquoted);
    if (element.matches("code, bdi, .line, .id, .gist") && isRightToLeft(unquoted)) element.setAttribute("dir", "rtl");
    else if (stretch && isRightToLeft(stretch[0]))
      turnAround(ownText(element), stretch.index, stretch.index + stretch[0].length);
    else
      for (const { 0: quoted, index } of [...text.matchAll(QUOTED)].reverse())
        if (isRightToLeft(quoted)) turnAround(ownText(element), index + 1, index + quoted.length - 1);
  }
}

setDirections(document.body);
