"use strict";

const ERRORS_SHOWN = 3;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const isSeveral = data.runs.length > 1;
const isPair = data.runs.length === 2;
const pageSize = data.areLong ? 10 : 25;
const filters = [...document.querySelectorAll("#filters :is(select, input)")];
const previews = new Map(data.previews);
const everyClip = data.ids.map((_, clip) => clip);
const collator = new Intl.Collator(undefined, { numeric: true });
const view = { key: data.keys.indexOf(data.headline), column: 0, descending: false, page: 0, clips: everyClip, wanted: null };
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

function colour(run) {
  return isSeveral ? `of-run run${run % 8}` : "";
}

// Of two systems it is the second's lead, and of more how far they lie apart.
function difference(clip) {
  const scores = data.runs.map((run) => run.scores[view.key][clip]);
  if (scores.includes(null)) return null;
  return isPair ? scores[1] - scores[0] : Math.max(...scores) - Math.min(...scores);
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
  const box = element("details", "", element("summary", "", references.length ? `All text, ${count} and details` : "All text and details"));
  box.append(element("ol", "", ...references.map((reference) => text("li", "", reference))));
  data.runs.forEach((run, number) => {
    const scores = data.keys.map((key, column) => `${key} ${shown(run.scores[column][clip])}`).join(" · ");
    const lines = [scores, ...run.details[clip].map(([metric, detail]) => `${metric}: ${detail}`)];
    box.append(...lines.map((line) => element("p", `muted detail ${colour(number)}`, line)));
  });
  return box;
}

function evidenceOf(verdict, evidence) {
  return data.texts[evidence] && `${verdict === "unsupported" ? "nearest is" : "by"}: ${data.texts[evidence]}`;
}

function marked(caption, marks) {
  let done = 0;
  const pieces = marks.flatMap(([start, end, verdict, evidence]) => {
    const before = caption.slice(done, start);
    const title = `${verdict}${verdict === "unsupported" ? "," : ""} ${evidenceOf(verdict, evidence)}`;
    done = end;
    return [before, Object.assign(element("mark", verdict, caption.slice(start, end)), { title })];
  });
  return [...pieces, caption.slice(done)];
}

function wantedErrors(number, clip) {
  const { run, verdict, kind, word } = view.wanted;
  if (run && Number(run) !== number) return [];
  return data.runs[number].errors[clip].filter(
    (error) =>
      (!verdict || (verdict === "invented" ? error[0] !== "missed" : error[0] === verdict)) &&
      (!kind || error[1] === kind) &&
      (!word || error[4].includes(word)),
  );
}

function errorLines(number, clip) {
  const errors = wantedErrors(number, clip);
  const lines = errors.map(([verdict, kind, statement, evidence, words], place) => {
    const mark = element("mark", verdict, `${verdict} ${kind}${words.length ? ": " : ""}${words.join(", ")}`);
    const line = text("p", `error ${colour(number)} ${place < ERRORS_SHOWN ? "" : "when-open"}`, mark);
    const remark = kind === "order" ? `elsewhere in the references: ${data.texts[evidence]}` : evidenceOf(verdict, evidence);
    line.append(" ", data.texts[statement], " ", element("span", "muted", remark));
    return line;
  });
  const more = errors.length - ERRORS_SHOWN;
  return more > 0 ? [...lines, element("p", `muted when-closed ${colour(number)}`, `and ${more} more`)] : lines;
}

function evidence(moments, number) {
  const items = moments.map(([verdict, inWords, statement, said, source]) => {
    const frame = source ? [Object.assign(new Image(), { src: source, alt: `The frame, ${inWords}` })] : [];
    const mark = element("mark", verdict, inWords);
    const words = [element("p", "", mark), text("p", "", statement), ...(said ? [text("p", "muted", `“${said}”`)] : [])];
    return element("li", "", ...frame, element("div", "", ...words));
  });
  return element("ul", `moments ${colour(number)}`, ...items);
}

function contents(clip) {
  const captions = data.runs.flatMap((run, number) => {
    const caption = run.captions[clip];
    const absence = caption === null ? "(not in this run)" : caption.trim() ? "" : "(empty caption)";
    const line = text("p", `caption ${colour(number)} ${absence && "muted"} ${view.wanted ? "when-open" : ""}`, "");
    line.append(...(absence ? [absence] : marked(caption, run.marks?.[clip] ?? [])));
    line.title = isSeveral ? data.names[number] : "";
    if (view.wanted) return [...errorLines(number, clip), line];
    return run.moments?.[clip].length ? [line, evidence(run.moments[clip], number)] : [line];
  });
  const source = previews.get(data.ids[clip]);
  const preview = source ? [Object.assign(new Image(), { src: source, alt: `Preview of ${data.ids[clip]}` })] : [];
  return [...preview, ...captions, explanation(clip)];
}

function numberColumns() {
  if (!isSeveral) return data.keys.map((label, key) => ({ label, value: (clip) => data.runs[0].scores[key][clip] }));
  const runs = data.runs.map((run, number) => ({
    label: element("span", `run run${number % 8}`, data.names[number]),
    value: (clip) => run.scores[view.key][clip],
  }));
  return [...runs, { label: isPair ? "Difference" : "Spread", value: difference, signed: isPair }];
}

const numbers = numberColumns();
const columns = [
  { label: "Clip", value: (clip) => data.ids[clip] },
  { label: isSeveral ? "Captions" : "Caption", value: (clip) => data.runs[0].captions[clip] },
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
  const start = page * pageSize;
  const end = Math.min(start + pageSize, total);
  const [first, last, all] = [start + 1, end, total].map((count) => count.toLocaleString("en"));
  byId("clips").tBodies[0].replaceChildren(...view.clips.slice(start, end).map(row));
  byId("position").textContent = total ? `${first}–${last} of ${all}` : "No clip matches.";
  byId("previous").disabled = page === 0;
  byId("next").disabled = end === total;
}

function errorCount(clip) {
  return data.runs.reduce((count, _, number) => count + wantedErrors(number, clip).length, 0);
}

function matchingClips() {
  const query = byId("search").value.trim().toLowerCase();
  const clips = everyClip.filter((clip) => !view.wanted || errorCount(clip));
  if (!query) return clips;
  searchable ??= data.ids.map((id, clip) =>
    [id, ...data.runs.map((run) => run.captions[clip]), ...data.references[clip]].join("\n").toLowerCase(),
  );
  return clips.filter((clip) => searchable[clip].includes(query));
}

function drawClips() {
  const values = everyClip.map(view.column === null ? errorCount : columns[view.column].value);
  const order = view.column === 0 || view.column === 1 ? collator.compare : (one, other) => one - other;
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

// Filtered clips start with those that have most such errors.
function filterClips() {
  const chosen = Object.fromEntries(filters.map((filter) => [filter.id, filter.value.trim().toLowerCase()]));
  view.wanted = Object.values(chosen).some(Boolean) ? chosen : null;
  Object.assign(view, view.wanted ? { column: null, descending: true } : { column: 0, descending: false });
  drawClips();
}

function setFilters(values) {
  filters.forEach((filter) => (filter.value = values[filter.id] ?? ""));
  byId("search").value = "";
  filterClips();
}

function turnPage(step) {
  drawPage(view.page + step);
  byId("browser").scrollIntoView();
}

for (const button of document.querySelectorAll("button[data-verdict]")) {
  button.addEventListener("click", () => {
    setFilters(button.dataset);
    byId("browser").scrollIntoView();
  });
}
filters.forEach((filter) => filter.addEventListener("input", filterClips));
byId("clear")?.addEventListener("click", () => setFilters({}));
if (isSeveral) {
  byId("metric").append(...data.keys.map((key) => new Option(key)));
  byId("metric").selectedIndex = view.key;
  byId("metric").addEventListener("change", () => {
    view.key = byId("metric").selectedIndex;
    drawClips();
  });
}
byId("search").addEventListener("input", drawClips);
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
drawClips();
