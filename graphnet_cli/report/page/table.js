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

// The gravest first. A row's `at` is also its place among the details.
const rows = JSON.parse(byId("rows").textContent).map((cells, at) => ({
  ...Object.fromEntries(FIELDS.map((field, place) => [field, cells[place]])),
  at,
  words: [...cells.slice(0, FIELDS.indexOf("error")), cells[FIELDS.indexOf("marks")]].join("\n").toLowerCase(),
}));
const details = unpackDetails();
const opened = new Set();
let order = ""; // a field, with a minus before it if descending
let ordered = rows;
let page = 0;

function sortBy(wanted) {
  const [field, sign] = wanted.startsWith("-") ? [wanted.slice(1), -1] : [wanted, 1];
  order = FIELDS.includes(field) ? wanted : "";
  const isBlank = (row) => row[field] === "" || row[field] === "-";
  const compare = (one, other) => {
    if (field === "verdict") return GRAVITY.indexOf(one) - GRAVITY.indexOf(other);
    return FIGURES.includes(field) ? parseFloat(one) - parseFloat(other) : collator.compare(one, other);
  };
  ordered = order ? [...rows].sort((a, b) => isBlank(a) - isBlank(b) || sign * compare(a[field], b[field])) : rows;
  for (const { dataset, parentElement } of sorters) {
    parentElement.setAttribute("aria-sort", dataset.sort !== field ? "none" : sign < 0 ? "descending" : "ascending");
  }
}

function matching() {
  const { search, marks, ...chosen } = Object.fromEntries(filters.map(({ name, value }) => [name, value]));
  const words = search.toLowerCase().split(/\s+/);
  const exact = Object.entries(chosen).filter(([, value]) => value);
  return ordered.filter(
    (row) =>
      exact.every(([field, value]) => row[field] === value) &&
      row.marks.includes(marks) &&
      words.every((word) => row.words.includes(word)),
  );
}

function rowElement(row) {
  const breakable = row.sample.split(/(?<=[/_])/).flatMap((part) => [part, html("wbr", {})]);
  const name = html("button", { type: "button", "aria-expanded": false, "data-row": row.at }, breakable);
  const marks = row.marks.split(" ").map((mark) => mark && html("span", { class: `mark ${mark}` }, mark));
  const cells = sorters.slice(1).map(({ dataset: { sort: field }, parentElement: header }) => {
    return html("td", { class: field === "verdict" ? row.verdict : header.className }, row[field]);
  });
  return html("tr", { class: "sample" }, html("th", { scope: "row" }, name, marks), cells);
}

async function setOpen(button, isOpen) {
  const [at, line] = [Number(button.dataset.row), button.closest("tr")];
  opened[isOpen ? "add" : "delete"](at);
  const content = (await details)[at];
  button.setAttribute("aria-expanded", isOpen);
  if (line.nextElementSibling?.className === "opened") line.nextElementSibling.remove();
  if (isOpen) line.after(html("tr", { class: "opened" }, html("td", {}, panel(rows[at], content))));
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
  byId("previous").hidden = byId("next").hidden = !range;
}

function buttonOf(at) {
  return body.querySelector(`[data-row="${at}"]`);
}

function viewChanged() {
  page = 0;
  draw();
  const view = [...filters.map(({ name, value }) => [name, value]), ["sort", order]].filter(([, value]) => value);
  history.replaceState(null, "", `#${new URLSearchParams(view)}`);
}

// Such as #verdict=failed&op=linear, or #row=12.
function followAddress() {
  const view = new URLSearchParams(location.hash.slice(1));
  for (const filter of filters) {
    filter.value = view.get(filter.name) ?? "";
    if (filter.selectedIndex === -1) filter.value = "";
  }
  sortBy(view.get("sort") ?? "");
  const row = rows[view.get("row")];
  if (row) opened.add(row.at);
  page = Math.max(Math.floor(matching().indexOf(row) / ROWS_PER_PAGE), 0);
  draw();
  if (location.hash) goTo((row && buttonOf(row.at)) ?? byId("table"));
}

function goTo(element) {
  element.focus({ preventScroll: true });
  element.scrollIntoView();
}

function turnPage(by) {
  page += by;
  draw();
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
  form.reset();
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
  if (button) setOpen(button, !opened.has(Number(button.dataset.row)));
});
byId("previous").addEventListener("click", () => turnPage(-1));
byId("next").addEventListener("click", () => turnPage(1));
document.addEventListener("keydown", moveFocus);
document.addEventListener("click", (event) => {
  if (event.target.closest("a")?.hash === location.hash) followAddress(); // the same link again changes no address
});
window.addEventListener("hashchange", followAddress);
window.addEventListener("resize", spanShownColumns);

followAddress();
(await details).forEach((content, at) => (rows[at].words += `\n${wordsOf(content)}`.toLowerCase()));
if (form.elements.search.value) draw();
byId("samples").removeAttribute("aria-busy");
