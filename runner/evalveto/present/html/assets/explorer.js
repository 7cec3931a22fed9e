// The list of cases, with its search and filters. It draws what the address says, and each control edits the address.

const PAGE = 50;
const WORST_FIRST = ["veto", "regressed", "worse", "error", "failed", "lapse", "inherited", "flaky", "fixed", "uncompared", "quarantined", "known failure", "better", "new", "passed", "critical", "reached"];
const FACETS = { status: "Status", tag: "Tag", check: "Failed check" };
const MIX_UP = ["field", "expected", "given", "side"];
const FILTERS = ["search", ...Object.keys(FACETS), ...MIX_UP];

class Explorer {
  constructor(section) {
    const source = section.querySelector("script");
    this.data = JSON.parse(source.textContent);
    source.remove();
    const { pool, cases } = this.data;
    this.section = section;
    this.prefix = section.closest(".run").dataset.prefix;
    // An excused case counts nowhere in the summary, so here it has no status but its excuse.
    const states = (item) => (item.excuse ? [item.excuse] : pool[item.states]);
    this.facets = { status: states, tag: (item) => pool[item.tags], check: (item) => (item.cause ? this.failedChecks(item) : []) };
    for (const item of cases) item.rank = WORST_FIRST.findIndex((state) => states(item).includes(state));
    cases.sort((one, other) => one.rank - other.rank);
    const search = Object.assign(el("input"), { type: "search", name: "search", placeholder: "Search ids, inputs, answers and reasons", ariaLabel: "Search" });
    this.controls = { search, ...Object.fromEntries(Object.keys(FACETS).map((name) => [name, this.select(name)])) };
    this.tally = Object.assign(el("span"), { role: "status" });
    this.clear = button("button", () => this.edit((view) => this.forget(view, FILTERS)), "Clear filters");
    this.widen = button("button", () => this.edit((view) => this.forget(view, FILTERS.slice(1))));
    this.list = el("div.list");
    this.more = button("button.more", () => this.extend()?.firstChild.focus());
    const filters = el("div.filters", search, Object.entries(FACETS).map(([name, label]) => el("label", label, this.controls[name])));
    filters.oninput = ({ target: { name, value } }) => {
      const isTyping = name === "search" && this.lastEdit === "search" && this.get("search");
      this.edit((view) => (this.forget(view, [name]), value && view.set(this.prefix + name, value)), isTyping);
      this.lastEdit = name;
    };
    const keys = el("span.keys", el("kbd", "/"), " search ", el("kbd", "j"), el("kbd", "k"), " move ", el("kbd", "Enter"), " open");
    section.append(filters, el("p.tally.muted", this.tally, this.widen, this.clear, keys), this.list, this.more);
  }

  get(name) {
    return currentView().get(this.prefix + name) ?? "";
  }

  opened() {
    return currentView().getAll(`${this.prefix}case`);
  }

  // Other filters give another list, so the opened cases go with them.
  forget(view, names) {
    const attempts = this.opened().map((id) => `attempts:${id}`);
    for (const name of [...names, "case", ...attempts]) view.delete(this.prefix + name);
  }

  edit(change, replace = false) {
    const view = currentView();
    change(view);
    remember(view.toString() || this.section.id, replace);
    this.draw();
  }

  failedChecks(item) {
    const failed = (check) => check.status === "failed" || check.status === "error";
    return item.candidate.flatMap((attempt) => this.data.pool[attempt.checks].filter(failed).map((check) => check.name));
  }

  select(name) {
    const counts = new Map();
    for (const item of this.data.cases)
      for (const value of new Set(this.facets[name](item))) {
        if (!counts.has(value)) counts.set(value, [0, 0]);
        counts.get(value)[item.excuse && name !== "status" ? 1 : 0]++;
      }
    const values = name === "status" ? WORST_FIRST.filter((state) => counts.has(state)) : [...counts.keys()].sort();
    const amount = ([own, excused]) => own.toLocaleString("en") + (excused ? ` + ${excused.toLocaleString("en")} excused` : "");
    const options = values.map((value) => new Option(`${value} (${amount(counts.get(value))})`, value));
    return Object.assign(el("select", new Option("any", ""), options), { name });
  }

  // Each shared text is searched once, however many cases have it.
  matcher(word) {
    const { pool } = this.data;
    const pattern = new RegExp(word.replace(/[\\^$.*+?()[\]{}|/]/g, "\\$&"), "iu");
    const has = (value) =>
      Array.isArray(value) ? value.some(has) : typeof value === "object" ? has([value.detail, value.rule, value.violations]) : value !== undefined && pattern.test(value);
    const found = pool.map((value) => has(value) || (typeof value === "string" && value.includes("\\u") && has(indented(value))));
    const inEntry = (entry) => found[entry?.text];
    const inAttempt = ({ checks, answer, error, chunks, steps, earlier }) =>
      found[checks] || inEntry(pool[answer]) || inEntry(pool[error]) || pool[chunks]?.some(inEntry) || pool[steps]?.some(inEntry) || earlier?.some(inAttempt);
    return (item) => has(item.id) || found[item.tags] || found[item.input] || Object.keys(this.data.sideNames).some((side) => item[side]?.some(inAttempt));
  }

  // A cell of a matrix: the share of a case's planned attempts that belong in it.
  mixUp() {
    const [field, expected, given, side] = MIX_UP.map((name) => this.get(name));
    if (!field) return null;
    const share = (item) => {
      if (item.excuse || item.labels?.[field] !== expected) return 0;
      const attempts = (item[Object.hasOwn(this.data.sideNames, side) ? side : "candidate"] ?? []).filter((attempt) => !attempt.again);
      return attempts.filter((attempt) => (attempt.labels?.[field] ?? "(none)") === given).length / (attempts.length || 1);
    };
    return { share, wording: [`${field} should be `, el("bdi", expected), side ? `, and on the ${side} is ` : ", and is ", el("bdi", given)] };
  }

  // The list is drawn anew only for other filters, so that opening a case moves nothing.
  draw() {
    this.lastEdit = null;
    const opened = this.opened();
    const filters = JSON.stringify(FILTERS.map((name) => this.get(name)));
    if (filters !== this.filters || !opened.every((id) => this.rows.has(id))) this.filter(opened);
    this.filters = filters;
    for (const [id, row] of this.rows) row.show(opened.includes(id) || this.found.length === 1);
  }

  filter(opened) {
    for (const [name, control] of Object.entries(this.controls)) if (control.value !== this.get(name)) control.value = this.get(name);
    const search = this.get("search").trim();
    const words = search.split(/\s+/).filter(Boolean).map((word) => this.matcher(word));
    const chosen = Object.keys(FACETS).map((name) => [name, this.get(name)]).filter(([, value]) => value);
    const mixUp = this.mixUp();
    const tests = [...chosen.map(([name, value]) => (item) => this.facets[name](item).includes(value)), ...(mixUp ? [mixUp.share] : [])];
    const matching = this.data.cases.filter((item) => words.every((test) => test(item)));
    const found = matching.filter((item) => tests.every((test) => test(item)));
    const isFirst = (item, at) => item.id === search || (at >= PAGE && opened.includes(item.id));
    this.found = [...found.filter(isFirst), ...found.filter((item, at) => !isFirst(item, at))];
    this.clear.hidden = !words.length && !tests.length;
    const outside = words.length && matching.length - found.length;
    Object.assign(this.widen, { hidden: !outside, textContent: `${outside.toLocaleString("en")} more outside the filters` });
    const lacking = opened.filter((id) => !found.some((item) => item.id === id));
    this.tally.replaceChildren(el("span", this.count(mixUp), lacking.map((id) => [". There is no case ", el("bdi", id), " here"])));
    this.list.replaceChildren();
    this.rows = new Map();
    this.extend();
  }

  // Where the number of rows isn't the summary's or the cell's, it says why.
  count(mixUp) {
    const { found, data } = this;
    const amount = `${this.clear.hidden ? "" : `${found.length.toLocaleString("en")} of `}${counted(data.cases.length, "case")}`;
    if (mixUp) {
      const sum = found.reduce((sum, item) => sum + mixUp.share(item), 0);
      const why = `. A case counts by its share of attempts, so they add up to ${sum.toLocaleString("en", { maximumFractionDigits: 2 })}`;
      return [`${amount}: `, mixUp.wording, sum < found.length && why];
    }
    const excuses = { quarantined: "in quarantine", "known failure": "known to fail" };
    const excused = Object.entries(excuses).map(([excuse, words]) => [found.filter((item) => item.excuse === excuse).length, words]).filter(([number]) => number);
    const counting = found.filter((item) => !item.excuse).length;
    const parts = [[counting, counting === 1 ? "that counts" : "that count"], ...excused].map(([number, words]) => `${number.toLocaleString("en")} ${words}`);
    return `${amount}${excused.length ? ` (${parts.join(", ")})` : ""}, worst first`;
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
    const isSaid = (state) => state === "critical" && marks.includes("veto");
    const pills = [...marks.filter((state) => !isSaid(state)).map((state) => el(`span.pill.${state}`, state)), item.excuse && el("span.pill", item.excuse)];
    const tags = pool[item.tags].join(" · ");
    const row = el("details", el("summary", mark, el("span.id", item.id), pills, gist, Object.assign(el("span.tag-names.muted.small", tags), { title: tags })));
    setDirections(row);
    const [key, attempts] = [`${this.prefix}case`, `attempts:${item.id}`];
    let drawn = null; // the attempts that its view has
    const onpick = (picked) =>
      this.edit((view) => {
        view.set(this.prefix + attempts, (drawn = picked.join("-")));
        if (!view.has(key, item.id)) view.append(key, item.id);
      }, true);
    row.show = (isOpen) => {
      row.open = isOpen;
      if (!isOpen || drawn === this.get(attempts)) return;
      drawn = this.get(attempts);
      row.querySelector(".case")?.remove();
      row.append(caseView(item, this.data, drawn ? drawn.split("-").map(Number) : [], onpick));
    };
    // At once, where the `toggle` event would come after the next key.
    row.firstChild.onclick = (event) => {
      event.preventDefault();
      const isOpen = !row.open;
      this.edit((view) => (isOpen ? view.append(key, item.id) : (view.delete(key, item.id), view.delete(this.prefix + attempts))));
      row.show(isOpen);
    };
    this.rows.set(item.id, row);
    return row;
  }

  reveal() {
    const row = this.rows.get(this.opened().at(-1));
    (row ?? this.section).scrollIntoView();
    (row ?? this.list.firstChild)?.firstChild.focus({ preventScroll: true });
  }

  move(step) {
    const row = document.activeElement.closest(".list > details");
    const next = !row ? this.list.firstChild : step > 0 ? (row.nextSibling ?? this.extend()) : row.previousSibling;
    next?.firstChild.focus();
  }
}

const explorers = [...document.querySelectorAll("section.cases")].map((section) => new Explorer(section));

followAddress(
  () => explorers.forEach((explorer) => explorer.draw()),
  () => {
    const last = [...currentView().keys()].at(-1);
    explorers.findLast(({ prefix }) => last?.startsWith(prefix))?.reveal();
  },
);

document.addEventListener("keydown", (event) => {
  const { key, target } = event;
  const explorer = explorers.find(({ section }) => section.closest(".run").contains(target)) ?? explorers[0];
  if (!explorer || event.ctrlKey || event.metaKey || event.altKey) return;
  if (target === explorer.controls.search && key === "Enter") explorer.move(1);
  else if (target.matches("input, select")) return;
  else if (key === "/") explorer.controls.search.focus();
  else if (key === "j" || key === "k") explorer.move(key === "j" ? 1 : -1);
  else return;
  event.preventDefault();
});
