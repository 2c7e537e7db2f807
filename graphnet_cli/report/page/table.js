// The table of samples: search, filters, order and pages. The view is kept in the address, so it can be linked to.

const FIGURES = ["error", "eager", "speedup", "flops", "casts", "seconds"];
const FIELDS = ["sample", "dtype", "verdict", "code", "op", "benchmark", ...FIGURES, "marks"];
const GRAVITY = ["failed", "error", "unverified", "passed"];
const ROWS_PER_PAGE = 50; // laying rows out takes far longer than filtering them

const byId = (id) => document.getElementById(id);
const form = byId("filters");
const body = byId("samples").tBodies[0];
const sorters = [...document.querySelectorAll("[data-sort]")];
const filters = [...form.querySelectorAll("[name]")];
const collator = new Intl.Collator("en", { numeric: true });

const { cells: allCells, ranks, dtypes } = JSON.parse(byId("rows").textContent);
const details = await unpackDetails();
// What fails the run comes first. A row's `at` is also its place among the ranks and the details.
const rows = allCells.map((cells, at) => ({
  ...Object.fromEntries(FIELDS.map((field, place) => [field, cells[place]])),
  at,
  words: [...cells.slice(0, FIELDS.indexOf("error")), cells.at(-1), wordsOf(details[at])].join("\n").toLowerCase(),
}));
const nameOf = (row) => `${row.dtype}:${row.sample}`;
const rowsByName = new Map(rows.map((row) => [nameOf(row), row]));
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
    return FIGURES.includes(field) ? (ranks[field][row.at] ?? "") : row[field];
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

function rowElement(row) {
  const breakable = row.sample.split(/(?<=[/_])/).flatMap((part) => [part, html("wbr", {})]);
  const name = html("button", { type: "button", "aria-expanded": false, "data-row": row.at }, breakable);
  const marks = row.marks.split(" ").map((mark) => mark && html("span", { class: `mark ${mark}` }, mark));
  const cells = sorters.slice(1).map(({ dataset: { sort: field }, parentElement: header }) => {
    return html("td", { class: `${header.className} ${field === "verdict" ? row.verdict : ""}` }, row[field]);
  });
  return html("tr", { class: "sample" }, html("th", { scope: "row" }, name, marks), cells);
}

function setOpen(button, isOpen) {
  const [at, line] = [Number(button.dataset.row), button.closest("tr")];
  opened[isOpen ? "add" : "delete"](at);
  button.setAttribute("aria-expanded", isOpen);
  if (line.nextElementSibling?.className === "opened") line.nextElementSibling.remove();
  if (isOpen) line.after(html("tr", { class: "opened" }, html("td", {}, panel(rows[at], details[at]))));
  spanShownColumns();
}

// A narrow screen hides columns, and a cell that spanned them all would bring them back.
function spanShownColumns() {
  const shown = sorters.filter((sorter) => sorter.offsetParent).length;
  for (const cell of body.querySelectorAll(".opened > td")) cell.colSpan = shown;
}

function draw() {
  const found = matching();
  const first = page * ROWS_PER_PAGE;
  const shown = found.slice(first, first + ROWS_PER_PAGE);
  body.replaceChildren(...shown.map(rowElement));
  for (const row of shown) if (opened.has(row.at)) setOpen(buttonOf(row.at), true);

  const count = (number) => number.toLocaleString("en");
  const range = shown.length < found.length ? `, showing ${count(first + 1)} to ${count(first + shown.length)}` : "";
  byId("count").textContent = `${count(found.length)} of ${count(rows.length)} rows${range}`;
  byId("previous").disabled = page === 0;
  byId("next").disabled = first + shown.length === found.length;
  byId("page").textContent = `page ${page + 1} of ${Math.ceil(found.length / ROWS_PER_PAGE)}`;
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
function pageOfOpenRows(found) {
  return Math.floor(Math.max(found.findIndex((row) => opened.has(row.at)), 0) / ROWS_PER_PAGE);
}

function writeAddress(isALetter = false) {
  const view = [
    ...filters.map(({ name, value }) => [name, value]),
    ["sort", order],
    ["page", page !== pageOfOpenRows(matching()) && page + 1],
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
  const found = matching();
  const lastPage = Math.max(Math.ceil(found.length / ROWS_PER_PAGE) - 1, 0);
  const asked = parseInt(view.get("page"), 10);
  page = asked > 0 ? Math.min(asked - 1, lastPage) : pageOfOpenRows(found);
  isTyping = false;
  draw();
  const known = [...filters.map(({ name }) => name), "sort", "page", "row"];
  const unknown = [...view].filter(([name, value]) => value && !known.includes(name));
  sayWhatIsLacking([
    ...named.filter((name) => !rowsByName.has(name)).map((name) => `This report has no row ${name}.`),
    ...[...opened].filter((at) => !found.includes(rows[at])).map((at) => `The filters hide ${nameOf(rows[at])}.`),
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
  const stops = [search, ...body.querySelectorAll("[data-row]")];
  const step = stops.includes(event.target) && { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const seeks = event.key === "/" && event.target !== search && !event.ctrlKey && !event.metaKey;
  const next = seeks ? search : step && stops[stops.indexOf(event.target) + step];
  if (!next) return;
  event.preventDefault();
  next.focus();
}

for (const filter of filters) filter.addEventListener(filter.type === "search" ? "input" : "change", viewChanged);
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
  const button = event.target.closest(".sample")?.querySelector("button");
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

followAddress();
byId("samples").removeAttribute("aria-busy");
