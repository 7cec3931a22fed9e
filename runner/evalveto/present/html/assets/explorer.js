// The list of cases, with its search and filters, and the links to it from the summary and the figures.

const PAGE = 50;
const WORST_FIRST = ["veto", "regressed", "error", "failed", "inherited", "flaky", "fixed", "uncompared", "quarantined", "new", "passed", "critical"];

class Explorer {
  constructor(section) {
    const source = section.querySelector("script");
    this.data = JSON.parse(source.textContent);
    source.remove();
    const { pool, cases } = this.data;
    this.section = section;
    this.facets = {
      Status: (item) => pool[item.states],
      Tag: (item) => pool[item.tags],
      "Failed check": (item) => (item.cause ? this.failedChecks(item) : []),
    };
    for (const item of cases) item.rank = WORST_FIRST.findIndex((state) => pool[item.states].includes(state));
    cases.sort((one, other) => one.rank - other.rank);
    this.search = Object.assign(el("input"), { type: "search", placeholder: "Search ids, inputs, answers and reasons", ariaLabel: "Search" });
    this.selects = Object.fromEntries(Object.keys(this.facets).map((name) => [name, this.select(name)]));
    this.tally = Object.assign(el("span"), { role: "status" });
    this.clear = button("button", () => this.show({}), "Clear filters");
    this.list = el("div.list");
    this.more = button("button.more", () => this.extend()?.firstChild.focus());
    const filters = el("div.filters", this.search, Object.entries(this.selects).map(([name, select]) => el("label", name, select)));
    filters.oninput = () => this.filter();
    const keys = el("span.keys", el("kbd", "/"), " search ", el("kbd", "j"), el("kbd", "k"), " move ", el("kbd", "Enter"), " open");
    section.append(filters, el("p.tally.muted", this.tally, this.clear, keys), this.list, this.more);
    this.filter();
  }

  failedChecks(item) {
    const failed = (check) => check.status === "failed" || check.status === "error";
    return item.candidate.flatMap((attempt) => this.data.pool[attempt.checks].filter(failed).map((check) => check.name));
  }

  select(name) {
    const counts = new Map();
    for (const item of this.data.cases)
      for (const value of new Set(this.facets[name](item))) counts.set(value, (counts.get(value) ?? 0) + 1);
    const values = name === "Status" ? WORST_FIRST.filter((state) => counts.has(state)) : [...counts.keys()].sort();
    const options = values.map((value) => new Option(`${value} (${counts.get(value).toLocaleString("en")})`, value));
    return Object.assign(el("select", new Option("any", ""), options), { name });
  }

  // Each shared text is searched once, however many cases have it.
  matcher(word) {
    const { pool } = this.data;
    const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
    const has = (value) =>
      Array.isArray(value) ? value.some(has) : typeof value === "object" ? has([value.detail, value.rule, value.violations]) : value !== undefined && pattern.test(value);
    const found = pool.map((value) => has(value) || (typeof value === "string" && value.includes("\\u") && has(indented(value))));
    const parts = [...Object.keys(PARTS), "checks"];
    const inAttempt = (attempt) => parts.some((part) => found[attempt[part]]) || attempt.earlier?.some(inAttempt);
    return (item) => has(item.id) || found[item.tags] || found[item.input] || item.candidate?.some(inAttempt) || item.baseline?.some(inAttempt);
  }

  filter() {
    const tests = this.search.value.split(/\s+/).filter(Boolean).map((word) => this.matcher(word));
    for (const [name, { value }] of Object.entries(this.selects)) if (value) tests.push((item) => this.facets[name](item).includes(value));
    if (this.only) tests.push(this.only.test);
    const { cases } = this.data;
    this.found = cases.filter((item) => tests.every((test) => test(item)));
    const share = tests.length ? `${this.found.length.toLocaleString("en")} of ` : "";
    this.tally.textContent = `${share}${counted(cases.length, "case")}${this.only ? `: ${this.only.wording}` : ", worst first"}`;
    this.clear.hidden = !tests.length;
    this.list.replaceChildren();
    const first = this.extend();
    if (this.found.length === 1) first.open = true;
  }

  extend() {
    const from = this.list.childElementCount;
    const rows = this.found.slice(from, from + PAGE * (from ? 4 : 1)).map((item) => this.row(item));
    this.list.append(...rows);
    const left = this.found.length - this.list.childElementCount;
    Object.assign(this.more, { hidden: !left, textContent: `Show more (${left.toLocaleString("en")} left)` });
    return rows[0];
  }

  row(item) {
    const { pool } = this.data;
    const [status, ...marks] = pool[item.states];
    const gist = item.cause ? el("span.gist", withCode(item.cause)) : el("span.gist.muted", pool[item.input]?.slice(0, 300));
    const mark = Object.assign(el(`span.mark.${status}`, MARKS[status]), { role: "img", ariaLabel: status });
    const pills = marks.filter((state) => state !== "critical" || !marks.includes("veto")).map((state) => el(`span.pill.${state}`, state));
    const row = el("details", el("summary", mark, el("span.id", item.id), pills, gist, el("span.tag-names.muted.small", pool[item.tags].join(" · "))));
    row.addEventListener("toggle", () => row.append(caseView(item, this.data)), { once: true });
    return row;
  }

  show({ tag = "", only = null }) {
    this.search.value = "";
    for (const select of Object.values(this.selects)) select.value = "";
    this.selects.Tag.value = tag;
    this.only = only;
    this.filter();
    this.section.scrollIntoView();
    this.list.querySelector("summary")?.focus({ preventScroll: true });
  }

  showMixUp(field, { expected, given }) {
    const gave = (attempt) => !attempt.again && (attempt.labels?.[field] ?? "(none)") === given;
    const test = (item) => item.labels?.[field] === expected && item.candidate.some(gave);
    this.show({ only: { test, wording: `${field} should be ${expected}, and is ${given}` } });
  }

  link(run) {
    const ids = new Set(this.data.cases.map((item) => item.id));
    for (const code of run.querySelectorAll(".summary :is(li, p) > code")) {
      const id = code.textContent;
      const only = { test: (item) => item.id === id, wording: id };
      if (ids.has(id)) code.replaceChildren(button("button", () => this.show({ only }), id));
    }
    run.addEventListener("click", ({ target }) => {
      if ("tag" in target.dataset) this.show({ tag: target.dataset.tag });
      if ("given" in target.dataset) this.showMixUp(target.closest("[data-field]").dataset.field, target.dataset);
    });
  }

  move(step) {
    const row = document.activeElement.closest(".list > details");
    const next = !row ? this.list.firstChild : step > 0 ? (row.nextSibling ?? this.extend()) : row.previousSibling;
    next?.firstChild.focus();
  }
}

const explorers = [...document.querySelectorAll("section.cases")].map((section) => {
  const explorer = new Explorer(section);
  explorer.link(section.closest(".run"));
  return explorer;
});

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const explorer = explorers.find(({ section }) => section.closest(".run").contains(target)) ?? explorers[0];
  if (!explorer || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === explorer.search && key === "Enter") explorer.move(1);
  else if (target.matches("input, select")) return;
  else if (key === "/") explorer.search.focus();
  else if (key === "j" || key === "k") explorer.move(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});
