// One opened case: its input, an attempt of each side, and how the checks came out.

const MARKS = { passed: "✔", failed: "✘", error: "!", skipped: "–" };

// `picked` has the position of an attempt in each column, and `onpick` is told of a new choice.
function caseView(item, { pool, wholeAnswers, sideNames, inheritedBlocks }, picked, onpick) {
  const nameOf = (side) => sideNames[side].replace(/^./, (first) => first.toUpperCase());
  const choices = (...sides) => sides.flatMap((side) => (item[side] ?? []).map((attempt, at) => ({ side, name: nameOf(side), at, attempt })));
  const columns = [choices("baseline", "base"), choices("candidate")].filter((column) => column.length);
  const skipsBase = inheritedBlocks && pool[item.states].includes("inherited"); // on a branch, the older loss counts
  const isTelling = ({ side, attempt }) => (side === "base" && !skipsBase) || (side === "candidate" && attempt.status !== "passed");
  const chosen = columns.map((column, at) => column[picked[at]] ?? column.find(isTelling) ?? column[0]);
  const heads = columns.map(() => el("div.muted.small"));
  const evidence = el("div");
  const draw = () => {
    const attempts = chosen.map((choice) => choice.attempt);
    heads.forEach((head, at) => head.replaceChildren(attemptFacts(attempts[at], pool)));
    evidence.replaceChildren(el("div", partViews(attempts, pool), checkTable(attempts, pool, chosen)));
  };
  const pickers = columns.map((column, at) =>
    attemptPicker(column, chosen[at], (choice) => {
      chosen[at] = choice;
      draw();
      setDirections(evidence);
      onpick(columns.map((column, at) => column.indexOf(chosen[at])));
    }),
  );
  draw();
  const labels = Object.entries(item.labels ?? {}).map(([field, label]) => `expected ${field}: ${label}`);
  const view = el(
    "div.case",
    el("p.muted.small", [item.place, ...labels].filter(Boolean).join(" · ")),
    (item.remarks ?? []).map((remark) => el("p", withCode(remark))),
    "changes" in item && [el("h4", "How its request differs"), pool[item.changes].map((change) => el("p", withCode(change)))],
    "input" in item && [el("h4", "Input"), el("div.input", textView(pool[item.input]))],
    el("div.sides", pickers.map((picker, at) => el("div", picker, heads[at]))),
    evidence,
    !wholeAnswers && el("p.muted.small", withCode("Answers, and what tools got and gave, are kept with `report.include_raw_outputs`.")),
  );
  setDirections(view);
  return view;
}

function attemptPicker(choices, first, onchoice) {
  const buttons = choices.map((choice) => {
    const { name, at, attempt } = choice;
    const choose = () => {
      for (const other of buttons) other.ariaPressed = other === pick;
      onchoice(choice);
    };
    const pick = button(`button.pill.${attempt.status}`, choose, `${MARKS[attempt.status]} ${at + 1}`);
    pick.title = pick.ariaLabel = `${name}, ${attempt.again ? "confirmation" : "attempt"} ${at + 1}: ${attempt.status}`;
    pick.ariaPressed = choice === first;
    return pick;
  });
  return el(
    "div.picker",
    choices.map(({ name, at, attempt }, position) => [
      at === 0 && position > 0 && el("div.break"),
      at === 0 && el("strong", name),
      attempt.again && !choices[position - 1].attempt.again && el("span.muted.small", "run again"),
      choices.length > 1 ? buttons[position] : el(`span.pill.${attempt.status}`, attempt.status),
    ]),
  );
}

function attemptFacts({ model, ms, tokens, retries, cached, recorded }, pool) {
  const facts = [pool[model], ms >= 0 && `${ms.toLocaleString("en")} ms`, tokens && counted(tokens, "token")];
  return [...facts, retries && `retried ${counted(retries, "time")}`, recorded ? "as accepted.json records it" : cached && "from the cache"].filter(Boolean).join(" · ");
}

function partViews(attempts, pool) {
  const turns = attempts.map((attempt) => [...(attempt.earlier ?? []), attempt]);
  const length = Math.max(...turns.map((side) => side.length));
  const entry = (stored) => stored && { ...stored, text: pool[stored.text] };
  const byTurn = Array.from({ length }, (_, turn) => {
    const title = (part) => (length > 1 ? `Turn ${turn + 1}: ${part}` : part);
    return [
      textPart(title("Error"), turns.map((side) => entry(pool[side[turn]?.error]))),
      textPart(title("Answer"), turns.map((side) => entry(pool[side[turn]?.answer]))),
      listPart(title("Chunks"), turns.map((side) => pool[side[turn]?.chunks]?.map(entry))),
    ];
  });
  const isUneven = attempts.every((attempt) => "steps" in attempt) && attempts[0].kept !== attempts.at(-1).kept;
  return [byTurn, listPart("Steps", attempts.map((attempt) => pool[attempt.steps]?.map(entry)), isUneven)];
}

function checkTable(attempts, pool, chosen) {
  const title = (check) => check.name + (check.turn ? ` (turn ${check.turn})` : "");
  const sides = attempts.map((attempt) => new Map(pool[attempt.checks].map((check) => [title(check), check])));
  const names = [...new Set(sides.flatMap((side) => [...side.keys()]))];
  const isQuiet = (check) => check?.status === "passed" && !check.detail && check.score === undefined;
  const quiet = names.filter((name) => sides.every((side) => isQuiet(side.get(name))));
  const rows = names.filter((name) => !quiet.includes(name)).map((name) => sides.map((side, at) => checkView(name, side.get(name), chosen[at].name)));
  return [
    el("h4", "Checks"),
    rows.map((row) => el("div.sides.check", row)),
    quiet.length > 0 && el("p.small", el("span.good", sides.length > 1 ? "✔ Passed on both sides: " : "✔ Passed: "), quiet.join(", ")),
  ];
}

function checkView(name, check, sideName) {
  if (!check) return el("div");
  const notes = [check.score !== undefined && `score ${check.score}`, check.advisory && "advisory", check.needs_review && "needs review"];
  const violation = ({ rule, step, detail, attribution }) =>
    el("div.violation", el("code", rule), step >= 0 && ` at step ${step}`, ": ", withCode(detail), attribution && ` (attributed to ${attribution})`);
  return el(
    "div",
    el("div.narrow.muted.small", sideName),
    el(`strong.${check.status}`, `${MARKS[check.status]} ${name} `),
    notes.filter(Boolean).map((note) => el("span.pill", note)),
    check.violations?.map(violation) ?? el("div", withCode(check.detail)),
  );
}
