// The table of samples: search, filters, order and pages. The view is kept in the address, so it can be linked to.

const FIGURES = ["error", "eager", "speedup", "flops", "casts", "seconds"];
const FIELDS = ["sample", "dtype", "compiler", "verdict", "code", "op", "benchmark", ...FIGURES, "marks", "group", "cell"];
const GRAVITY = ["failed", "error", "unverified", "passed"];
const CELL_MARKS = ["half-only", "worse", "better", "slower"]; // the others are the same for every compiler
const ROWS_PER_PAGE = 50; // laying rows out takes far longer than filtering them

const byId = (id) => document.getElementById(id);
const form = byId("filters");
const body = byId("samples").tBodies[0];
const sorters = [...document.querySelectorAll("[data-sort]")];
const filters = [...form.querySelectorAll("[name]")];
const compilerColumns = [...document.querySelectorAll("[data-compiler]")];
const sideBySide = byId("side-by-side");
const collator = new Intl.Collator("en", { numeric: true });

const { cells: allCells, ranks, lines, dtypes } = JSON.parse(byId("rows").textContent);
const details = await unpackDetails();
// What fails the run comes first. A row's `at` is also its place among the ranks and the details.
const rows = allCells.map((cells, at) => ({
  ...Object.fromEntries(FIELDS.map((field, place) => [field, cells[place]])),
  at,
  words: [...cells.slice(0, FIELDS.indexOf("error")), cells[FIELDS.indexOf("marks")], wordsOf(details[at])].join("\n").toLowerCase(),
}));
// With several compilers, a line holds the rows of one sample in one dtype.
const lineOf = new Map(lines.map((line) => line.map((at) => rows[at])).flatMap((line) => line.map((row) => [row, line])));
const nameOf = (row, compiler = row.compiler) => [compiler, row.dtype, row.sample].filter(Boolean).join(":");
// A name with no compiler in it stands for the gravest row of its sample and dtype.
const rowsByName = new Map([...rows].reverse().flatMap((row) => [[nameOf(row, ""), row], [nameOf(row), row]]));
let opened = new Set();
let order = ""; // a field, with a minus before it if descending
let ordered = rows;
let page = 0;
let isTyping = false; // the letters of one search make one step for the Back button

function sortBy(wanted) {
  const [field, sign] = wanted.startsWith("-") ? [wanted.slice(1), -1] : [wanted, 1];
  order = sorters.some((sorter) => sorter.dataset.sort === field) ? wanted : "";
  const keyOf = (row) => {
    if (field === "verdict") return GRAVITY.indexOf(row.verdict);
    return FIGURES.includes(field) ? (ranks[FIGURES.indexOf(field)][row.at] ?? "") : row[field];
  };
  const compare = (one, other) => (typeof one === "number" ? one - other : collator.compare(one, other));
  const blanksLast = (one, other) => (one === "") - (other === "") || sign * compare(one, other);
  ordered = order ? [...rows].sort((one, other) => blanksLast(keyOf(one), keyOf(other))) : rows;
  for (const { dataset, parentElement } of sorters) {
    parentElement.setAttribute("aria-sort", dataset.sort !== field ? "none" : sign < 0 ? "descending" : "ascending");
  }
}

// A dtype is not looked for in messages: "bf16" is in the help of float16 rows, and "float16" is in "bfloat16".
function hasWord(row, word) {
  if (!Object.hasOwn(dtypes, word)) return row.words.includes(word);
  return row.dtype === dtypes[word] || row.sample.toLowerCase().includes(word);
}

function matching() {
  const { search, marks, ...chosen } = Object.fromEntries(filters.map(({ name, value }) => [name, value]));
  const words = search.toLowerCase().split(/\s+/);
  const exact = Object.entries(chosen).filter(([, value]) => value);
  return ordered.filter(
    (row) =>
      exact.every(([field, value]) => row[field] === value) &&
      (!marks || row.marks.split(" ").includes(marks)) &&
      words.every((word) => hasWord(row, word)),
  );
}

// What the table draws, as a list of rows for each of its lines.
function linesOf(found) {
  return sideBySide.checked ? [...new Set(found.map((row) => lineOf.get(row)))] : found.map((row) => [row]);
}

function breakable(name) {
  return name.split(/(?<=[/_])/).flatMap((part) => [part, html("wbr", {})]);
}

function opener(row, attributes, content) {
  return html("button", { type: "button", "aria-expanded": false, "data-row": row.at, ...attributes }, content);
}

function marksOf(row, wanted = () => true) {
  return row.marks.split(" ").flatMap((mark) => (mark && wanted(mark) ? [" ", html("span", { class: `mark ${mark}` }, mark)] : []));
}

function rowElement([row]) {
  const shortName = compilerColumns.find(({ dataset }) => dataset.compiler === row.compiler)?.dataset.label;
  const cells = sorters.slice(1).map(({ dataset: { sort: field }, parentElement: header }) => {
    const content = field === "compiler" ? shortName : row[field];
    return html("td", { class: field === "verdict" ? row.verdict : header.className }, content);
  });
  return html("tr", { class: "sample" }, html("th", { scope: "row" }, opener(row, {}, breakable(row.sample)), marksOf(row)), cells);
}

// A row that the filters leave out still has its cell, so that a failure is seen beside what the other compilers did.
function lineElement(line, matches) {
  const cells = compilerColumns.map(({ dataset: { compiler, label } }) => {
    const row = line.find((each) => each.compiler === compiler);
    const style = row && `${row.verdict} ${matches.size < rows.length && matches.has(row) ? "match" : ""}`;
    const content = row ? [opener(row, { class: style }, row.cell), ...marksOf(row, (mark) => CELL_MARKS.includes(mark))] : "not run";
    return html("td", { class: `cell ${row ? "" : "muted"}`, "data-label": label }, content);
  });
  const [{ sample, dtype }] = line;
  return html("tr", { class: "line" }, html("th", { scope: "row" }, breakable(sample)), html("td", { class: "dtype" }, dtype), cells);
}

// The details stand under their line, so opening a row closes any other of that line.
function setOpen(button, isOpen) {
  const [at, line] = [Number(button.dataset.row), button.closest("tr")];
  for (const each of line.querySelectorAll("[data-row]")) {
    opened[isOpen && each === button ? "add" : "delete"](Number(each.dataset.row));
    each.setAttribute("aria-expanded", isOpen && each === button);
  }
  if (line.nextElementSibling?.className === "opened") line.nextElementSibling.remove();
  if (isOpen) line.after(html("tr", { class: "opened" }, html("td", {}, panel(rows[at], details[at]))));
  spanShownColumns();
  line.nextElementSibling?.querySelector(".traceback")?.scrollTo(0, 1e9); // the exception is at its end
}

// A narrow screen hides columns, and a cell that spanned them all would bring them back.
function spanShownColumns() {
  const shown = [...byId("samples").tHead.querySelectorAll("th")].filter((header) => header.offsetParent).length;
  for (const cell of body.querySelectorAll(".opened > td")) cell.colSpan = shown;
}

function draw() {
  const found = matching();
  const [all, matches, first] = [linesOf(found), new Set(found), page * ROWS_PER_PAGE];
  const shown = all.slice(first, first + ROWS_PER_PAGE);
  byId("of-rows").hidden = sideBySide.checked;
  byId("of-lines").hidden = !sideBySide.checked;
  body.replaceChildren(...shown.map((line) => (sideBySide.checked ? lineElement(line, matches) : rowElement(line))));
  for (const row of shown.flat()) if (opened.has(row.at)) setOpen(buttonOf(row.at), true);

  const count = (number) => number.toLocaleString("en");
  const inLines = sideBySide.checked ? ` in ${count(all.length)} ${all.length === 1 ? "line" : "lines"}` : "";
  const range = shown.length < all.length ? `, showing ${count(first + 1)} to ${count(first + shown.length)}` : "";
  byId("count").textContent = `${count(found.length)} of ${count(rows.length)} rows${inLines}${range}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + shown.length === all.length;
  byId("page").textContent = `page ${page + 1} of ${Math.ceil(all.length / ROWS_PER_PAGE)}`;
  byId("page").parentElement.hidden = !range;
  sayWhatIsLacking([]);
}

// A link from another run's page may name a filter, a row or a column that this run does not have.
function sayWhatIsLacking(sentences) {
  for (const option of form.querySelectorAll(".lacking:checked")) {
    sentences.push(`This report has no row with ${option.parentElement.name}=${option.value}.`);
  }
  byId("lacking").hidden = !sentences.length;
  byId("lacking").textContent = sentences.join(" ");
}

// A value that no row has is still chosen. It matches nothing, where dropping it would show every row as a match.
function choose(filter, value) {
  filter.querySelector(".lacking")?.remove();
  if (filter.options && ![...filter.options].some((option) => option.value === value)) {
    filter.append(html("option", { class: "lacking", value }, value));
  }
  filter.value = value;
}

function buttonOf(at) {
  return body.querySelector(`[data-row="${at}"]`);
}

function viewChanged(event) {
  page = 0;
  draw();
  writeAddress(event?.type === "input");
  if (byId("table").getBoundingClientRect().top < 0) byId("table").scrollIntoView(); // the header sticks while rows scroll
}

// An address that names no page shows the one with its first open row, wherever this run has put that row.
function pageOfOpenRows(all) {
  return Math.floor(Math.max(all.findIndex((line) => line.some((row) => opened.has(row.at))), 0) / ROWS_PER_PAGE);
}

function writeAddress(isALetter = false) {
  const view = [
    ...filters.map(({ name, value }) => [name, value]),
    ["sort", order],
    ["view", lines.length && !sideBySide.checked && "rows"],
    ["page", page !== pageOfOpenRows(linesOf(matching())) && page + 1],
    ...[...opened].map((at) => ["row", nameOf(rows[at])]),
  ];
  const address = `#${new URLSearchParams(view.filter(([, value]) => value))}`;
  if (address !== (location.hash || "#")) history[isALetter && isTyping ? "replaceState" : "pushState"](null, "", address);
  isTyping = isALetter;
}

// Such as #verdict=failed&op=linear&page=2, or #row=float16:resnet18.
function followAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  for (const filter of filters) choose(filter, view.get(filter.name) ?? "");
  sortBy(view.get("sort") ?? "");
  const named = view.getAll("row");
  opened = new Set(named.filter((name) => rowsByName.has(name)).map((name) => rowsByName.get(name).at));
  sideBySide.checked = lines.length > 0 && view.get("view") !== "rows";
  const all = linesOf(matching());
  const lastPage = Math.max(Math.ceil(all.length / ROWS_PER_PAGE) - 1, 0);
  const asked = parseInt(view.get("page"), 10);
  page = asked > 0 ? Math.min(asked - 1, lastPage) : pageOfOpenRows(all);
  isTyping = false;
  draw();
  const known = [...filters.map(({ name }) => name), "sort", "view", "page", "row"];
  const unknown = [...view].filter(([name, value]) => value && !known.includes(name));
  sayWhatIsLacking([
    ...named.filter((name) => !rowsByName.has(name)).map((name) => `This report has no row ${name}.`),
    ...[...opened].filter((at) => !all.flat().includes(rows[at])).map((at) => `The filters hide ${nameOf(rows[at])}.`),
    ...unknown.map(([name]) => `This report has no filter called ${name}.`),
    ...(view.get("sort") && !order ? [`This report has no column for sort=${view.get("sort")}.`] : []),
  ]);
  const linked = byId("lacking").hidden && [...opened].map(buttonOf).find(Boolean);
  if (location.hash) goTo(linked || byId("table"));
}

function goTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function turnPage(by) {
  page += by;
  draw();
  writeAddress();
  byId("table").scrollIntoView();
  body.querySelector("button").focus({ preventScroll: true });
}

function moveFocus(event) {
  const search = form.elements.search;
  const column = event.target.closest("tbody .cell")?.cellIndex;
  const inColumn = (button) => column === undefined || button.parentElement.cellIndex === column;
  const stops = [search, ...[...body.querySelectorAll("[data-row]")].filter(inColumn)];
  const step = stops.includes(event.target) && { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const seeks = event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey;
  const next = seeks ? search : step && stops[stops.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

for (const filter of filters) filter.addEventListener(filter.type === "search" ? "input" : "change", viewChanged);
sideBySide.addEventListener("change", viewChanged);
form.addEventListener("submit", (event) => event.preventDefault());
byId("clear").addEventListener("click", () => {
  for (const filter of filters) choose(filter, "");
  viewChanged();
});
for (const sorter of sorters) {
  sorter.addEventListener("click", () => {
    const field = sorter.dataset.sort;
    const [first, second] = FIGURES.includes(field) ? [`-${field}`, field] : [field, `-${field}`];
    sortBy(order === first ? second : first);
    viewChanged();
  });
}
body.addEventListener("click", (event) => {
  const button = event.target.closest(".sample, .cell")?.querySelector("button");
  if (!button) return;
  setOpen(button, !opened.has(Number(button.dataset.row)));
  writeAddress();
  // Show as much of the details as fits, but never scroll their row away.
  button.closest("tr").nextElementSibling?.scrollIntoView({ block: "nearest" });
  button.scrollIntoView({ block: "nearest" });
});
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
document.addEventListener("keydown", moveFocus);
document.addEventListener("click", (event) => {
  // The same link again changes no address, so no event follows it. A link in a plot is SVG, and has no `hash`.
  if (event.target.closest("a")?.getAttribute("href") === location.hash) followAddress();
});
byId("skip").addEventListener("click", (event) => {
  event.preventDefault(); // its address would replace the view
  goTo(byId("table"));
});
window.addEventListener("hashchange", followAddress);
window.addEventListener("resize", spanShownColumns);

for (const block of document.querySelectorAll(".cause pre")) block.replaceWith(copyable(block.className, block.textContent));
followAddress();
byId("samples").removeAttribute("aria-busy");
