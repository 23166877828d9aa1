"use strict";

const PAGE_SIZE = 25;
const EXTREMES = 5;
const MISSED = 6;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isPair = data.runs.length === 2;
const previews = new Map(data.previews);
const everyClip = data.ids.map((_, clip) => clip);
const collator = new Intl.Collator(undefined, { numeric: true });
const view = { key: data.keys.indexOf(data.headline), column: 0, descending: false, page: 0, clips: everyClip };
let searchable;

// Strings are only ever appended as text nodes, so no caption can become markup.
function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children);
  return node;
}

function text(tag, className, content) {
  return Object.assign(element(tag, className, content), { dir: "auto" });
}

function shown(value, signed) {
  if (value === null) return "–";
  return (value < 0 ? "−" : signed && value > 0 ? "+" : "") + Math.abs(value).toFixed(3);
}

function standing(clip) {
  const [first, second] = data.runs.map((run) => run.scores[view.key][clip]);
  if (!isPair) return first;
  return first === null || second === null ? null : second - first;
}

function merit(value) {
  return data.higherIsBetter[view.key] === false ? -value : value;
}

function verdict(value) {
  if (!isPair || !value || data.higherIsBetter[view.key] === null) return "";
  return merit(value) > 0 ? "better" : "worse";
}

function explanation(clip) {
  const references = data.references[clip];
  const count = `${references.length} reference${references.length === 1 ? "" : "s"}`;
  const box = element("details", "", element("summary", "", references.length ? `${count} and details` : "Details"));
  box.append(element("ol", "", ...references.map((reference) => text("li", "", reference))));
  data.runs.forEach((run, number) => {
    const scores = data.keys.map((key, column) => `${key} ${shown(run.scores[column][clip])}`).join(" · ");
    const lines = [scores, ...run.details[clip].map(([metric, detail]) => `${metric}: ${detail}`)];
    box.append(...lines.map((line) => element("p", isPair ? `muted caption run${number}` : "muted", line)));
  });
  return box;
}

function highlighted(line, findings) {
  const pieces = findings.filter(([kind]) => kind !== "missed").map(([kind, statement, evidence]) => {
    const title = `${kind}${kind === "unsupported" ? ", nearest is" : " by"}: ${evidence}`;
    return kind ? Object.assign(element("mark", kind, statement), { title }) : statement;
  });
  line.replaceChildren(...pieces);
  const missed = findings.filter(([kind]) => kind === "missed").map(([, statement]) => statement);
  if (!missed.length) return line;
  const first = missed.slice(0, MISSED).join(" · ");
  const rest = missed.length > MISSED ? ` · and ${missed.length - MISSED} more` : "";
  return [line, text("p", `${line.className} muted missed`, `Missed: ${first}${rest}`)];
}

function evidence(moments, number) {
  const items = moments.map(([kind, verdict, statement, said, source]) => {
    const frame = source ? [Object.assign(new Image(), { src: source, alt: `The frame, ${verdict}` })] : [];
    const mark = element("mark", kind === "unsupported" ? kind : "supported", verdict);
    const words = [element("p", "", mark), text("p", "", statement), ...(said ? [text("p", "muted", `“${said}”`)] : [])];
    return element("li", "", ...frame, element("div", "", ...words));
  });
  return element("ul", `moments ${isPair ? `caption run${number}` : ""}`, ...items);
}

function contents(clip) {
  const captions = data.runs.flatMap((run, number) => {
    const caption = run.captions[clip];
    const absence = caption === null ? "(not in this run)" : caption.trim() ? "" : "(empty caption)";
    const line = text("p", `caption ${isPair ? `run${number}` : ""} ${absence && "muted"}`, absence || caption);
    line.title = isPair ? data.names[number] : "";
    const marked = run.highlights?.[clip].length ? highlighted(line, run.highlights[clip]) : line;
    return [marked, run.moments?.[clip].length ? evidence(run.moments[clip], number) : []].flat();
  });
  const source = previews.get(data.ids[clip]);
  const preview = source ? [Object.assign(new Image(), { src: source, alt: `Preview of ${data.ids[clip]}` })] : [];
  return [...preview, ...captions, explanation(clip)];
}

function drawExtremes() {
  const values = everyClip.map(standing);
  const neutral = data.higherIsBetter[view.key] === null;
  const ends = [
    ["wins", 1, neutral ? "Highest" : "Best"],
    ["losses", -1, neutral ? "Lowest" : "Worst"],
  ];
  for (const [id, sign, label] of ends) {
    byId(`${id}-label`).textContent = !isPair ? label : neutral ? "is higher" : "is better";
    const lead = (clip) => sign * merit(values[clip]);
    const scored = everyClip.filter((clip) => values[clip] !== null);
    // A clip that ties with the other end of the ranking does not belong to this one.
    const floor = isPair ? 0 : scored.reduce((least, clip) => Math.min(least, lead(clip)), Infinity);
    const cards = scored
      .filter((clip) => lead(clip) > floor)
      .sort((one, other) => sign * merit(values[other] - values[one]))
      .slice(0, EXTREMES)
      .map((clip) => {
        const score = element("span", `number score ${verdict(values[clip])}`, shown(values[clip], isPair));
        const heading = element("p", "", element("span", "id", data.ids[clip]), score);
        return element("article", "panel card", heading, ...contents(clip));
      });
    const absence = isPair || !scored.length ? "No such clips." : "All clips score alike.";
    byId(id).replaceChildren(...(cards.length ? cards : [element("p", "muted", absence)]));
  }
}

function numberColumns() {
  if (!isPair) return data.keys.map((label, key) => ({ label, value: (clip) => data.runs[0].scores[key][clip] }));
  const runs = data.runs.map((run, number) => ({ label: data.names[number], value: (clip) => run.scores[view.key][clip] }));
  return [...runs, { label: "Difference", value: standing, signed: true }];
}

const numbers = numberColumns();
const columns = [
  { label: "Clip", value: (clip) => data.ids[clip] },
  { label: isPair ? "Captions" : "Caption", value: (clip) => data.runs[0].captions[clip] },
  ...numbers,
];

function row(clip) {
  const scores = numbers.map(({ value, signed }) =>
    element("td", signed ? `number score ${verdict(value(clip))}` : "number", shown(value(clip), signed)),
  );
  return element("tr", "", element("td", "id", data.ids[clip]), element("td", "", ...contents(clip)), ...scores);
}

function drawPage(page) {
  view.page = page;
  const total = view.clips.length;
  const start = page * PAGE_SIZE;
  const end = Math.min(start + PAGE_SIZE, total);
  const [first, last, all] = [start + 1, end, total].map((count) => count.toLocaleString("en"));
  byId("clips").tBodies[0].replaceChildren(...view.clips.slice(start, end).map(row));
  byId("position").textContent = total ? `${first}–${last} of ${all}` : "No clip matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = end === total;
}

function matchingClips() {
  const query = byId("search").value.trim().toLowerCase();
  if (!query) return [...everyClip];
  searchable ??= data.ids.map((id, clip) =>
    [id, ...data.runs.map((run) => run.captions[clip]), ...data.references[clip]].join("\n").toLowerCase(),
  );
  return everyClip.filter((clip) => searchable[clip].includes(query));
}

function drawClips() {
  const values = everyClip.map(columns[view.column].value);
  const order = numbers.includes(columns[view.column]) ? (one, other) => one - other : collator.compare;
  // Clips without a value come last in either direction.
  view.clips = matchingClips().sort((one, other) =>
    values[one] === null || values[other] === null
      ? (values[one] === null) - (values[other] === null)
      : order(values[one], values[other]) * (view.descending ? -1 : 1),
  );
  headings.forEach((heading, column) => {
    if (column === view.column) heading.setAttribute("aria-sort", view.descending ? "descending" : "ascending");
    else heading.removeAttribute("aria-sort");
  });
  drawPage(0);
}

const headings = columns.map((column, position) => {
  const button = element("button", "", column.label);
  button.addEventListener("click", () => {
    view.descending = position === view.column ? !view.descending : numbers.includes(column);
    view.column = position;
    drawClips();
  });
  return element("th", numbers.includes(column) ? "number" : "", button);
});
byId("clips").tHead.append(element("tr", "", ...headings));

const choosers = document.querySelectorAll("select.metric");
for (const chooser of choosers) {
  chooser.append(...data.keys.map((key) => new Option(key)));
  chooser.selectedIndex = view.key;
  chooser.addEventListener("change", () => {
    view.key = chooser.selectedIndex;
    choosers.forEach((other) => (other.selectedIndex = view.key));
    drawExtremes();
    drawClips();
  });
}
byId("search").addEventListener("input", drawClips);
byId("previous").addEventListener("click", () => drawPage(view.page - 1));
byId("next").addEventListener("click", () => drawPage(view.page + 1));
drawExtremes();
drawClips();
