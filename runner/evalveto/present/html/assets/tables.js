// @ts-check
// On a narrow screen a wide table shows each row as a card, since a number that is cut off reads as another number.

for (const table of document.querySelectorAll("table")) {
  const headings = [...(table.tHead?.rows[0].cells ?? [])];
  if (table.matches(".matrix") || (headings.length < 4 && !table.closest(".differing"))) continue;
  table.classList.add("cards");
  for (const cell of table.querySelectorAll("td"))
    if (!cell.matches(".plot")) cell.dataset.heading = headings[cell.cellIndex]?.textContent ?? "";
}
