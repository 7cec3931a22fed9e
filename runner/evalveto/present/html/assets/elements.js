"use strict";
// The page joins these files into one script. A report's text enters the document only here, as text nodes.

function el(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) if (child || child === 0) element.append(child);
  return element;
}

function button(description, onclick, ...children) {
  return Object.assign(el(description, children), { type: "button", onclick });
}

// A failure's detail has its values between backticks.
function withCode(text) {
  return text.split(/`([^`]+)`/).map((part, at) => (at % 2 ? el("code", part) : part));
}

function counted(number, noun) {
  return `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
}

document.getElementById("theme")?.addEventListener("click", () => {
  const root = document.documentElement;
  const isDark = getComputedStyle(root).colorScheme === "dark";
  root.className = isDark ? "light" : "dark";
});
