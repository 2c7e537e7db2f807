// A row's profile as two charts, one above the other, with a column for each stretch of the graph.
// Widths are percentages, so a plot fits any screen and its text keeps its size.

const FLOAT16_ENDS = 65504;
const CHART_HEIGHT = 96;
const MOST_TICKS = 4;
const LABEL_ROOM = 10; // an axis reaches this many times above a limit, whose name stands over its line
const LEAST_ERROR = 1e-7; // about float32's own rounding; anything less is drawn at the floor

function figure(value) {
  return value === 0 || (value >= 1e-4 && value < 1e5) ? String(value) : value.toExponential().replace("e+", "e");
}

// A logarithmic axis that holds the values, from one power of ten to another.
function logAxis(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  const low = Math.ceil(Math.min(...powers)) - 1;
  const high = Math.ceil(Math.max(...powers));
  const ticks = [];
  for (let power = high; power >= low; power -= Math.ceil((high - low) / MOST_TICKS)) ticks.push(Number(`1e${power}`));
  const y = (value) => (CHART_HEIGHT * (high - Math.max(Math.log10(value), low))) / (high - low);
  return { ticks, y };
}

function across(profile, at) {
  return `${(100 * at) / profile.lines.length}%`;
}

function column(profile, at, top, style) {
  const place = { x: across(profile, at), width: across(profile, 1), y: top, height: CHART_HEIGHT - top };
  return svg("rect", { class: style, ...place });
}

function rule(y, style, x1 = 0, x2 = "100%") {
  return svg("line", { class: style, x1, x2, y1: y, y2: y });
}

function chart(axis, marks, limit, limitName) {
  return svg(
    "svg",
    { height: CHART_HEIGHT, "aria-hidden": true },
    axis.ticks.map((tick) => rule(axis.y(tick), "grid")),
    axis.ticks.map((tick) => svg("text", { class: "tick", x: -6, y: axis.y(tick) + 4 }, figure(tick))),
    marks,
    limit && rule(axis.y(limit), "limit"),
    limit && svg("text", { class: "limit", x: 4, y: axis.y(limit) - 4 }, `${limitName} ${limit}`),
  );
}

function errorChart(profile) {
  const shown = profile.errors.map((error) => error && Math.max(error, LEAST_ERROR));
  const axis = logAxis([...shown, profile.tolerance, profile.tolerance * LABEL_ROOM]);
  const marks = shown.map((error, at) => {
    if (profile.non_finite.includes(at)) return column(profile, at, 0, "bar non-finite");
    return error && column(profile, at, axis.y(error), error > profile.tolerance ? "bar over" : "bar");
  });
  return chart(axis, marks, profile.tolerance, "tolerance");
}

// A small peak is only a bound, so it gets a ceiling and no bar. What stays float32 has no peak.
function rangeChart(profile, dtype) {
  const end = dtype === "float16" ? FLOAT16_ENDS : null; // bfloat16 ends far off any chart
  const axis = logAxis([...profile.peaks, profile.exact_above, end * LABEL_ROOM]);
  const marks = profile.peaks.map((peak, at) => {
    if (peak > profile.exact_above) return column(profile, at, axis.y(peak), end && peak > end ? "bar over" : "bar");
    return peak && rule(axis.y(peak), "bound", across(profile, at + 0.1), across(profile, at + 0.9));
  });
  return chart(axis, marks, end, "float16 ends at");
}

// A stretch goes by its first line. Older reports put the blamed call in one with others, so its line is given apart.
function placeOf(profile, at, blamedLine) {
  const line = profile.lines[at];
  if (at === profile.blamed) return `Line ${blamedLine ?? line}`;
  if (holdsArguments(profile, at)) return profile.arguments === 1 ? "The argument" : `All ${profile.arguments} arguments`;
  const stretchesOfCalls = profile.lines.length - Math.sign(profile.arguments);
  return `${profile.calls > stretchesOfCalls ? "From line" : "Line"} ${line}`;
}

function holdsArguments(profile, at) {
  return at === 0 && profile.arguments > 0;
}

function reading(profile, at, blamedLine) {
  const [error, peak] = [profile.errors[at], profile.peaks[at]];
  const compared = profile.non_finite.includes(at) ? "inf or NaN" : error === null ? "not compared" : `error ${figure(error)}`;
  const isOfArguments = holdsArguments(profile, at);
  const isBound = isOfArguments || peak <= profile.exact_above;
  const figures = [
    isOfArguments ? at === profile.blamed && "arguments" : compared,
    peak === null ? isOfArguments && "none is rounded" : `largest value ${isBound ? "at most " : ""}${figure(peak)}`,
  ];
  return `${placeOf(profile, at, blamedLine)}: ${figures.filter(Boolean).join(", ")}${at === profile.blamed ? " (blamed)" : ""}`;
}

function key(style, meaning) {
  return html("span", { class: `key ${style}` }, meaning);
}

function plot(profile, dtype, blamedLine) {
  const last = profile.lines.length - 1;
  const charts = [errorChart(profile), rangeChart(profile, dtype)];
  for (const each of profile.blamed === null ? [] : charts) each.append(column(profile, profile.blamed, 0, "blamed"));
  const cursors = charts.map((each) => each.appendChild(svg("rect", { class: "cursor", width: 1, height: CHART_HEIGHT })));
  const readout = html("figcaption", { role: "status" });
  const hasBounds = profile.peaks.some((peak) => peak && peak <= profile.exact_above);
  const start = profile.arguments ? "arguments" : `line ${profile.lines[0]}`;
  const ends = [start, `calls measured: ${profile.calls}`, `line ${profile.lines[last]}`];
  const keys = [
    profile.non_finite.length && key("non-finite", "inf or NaN"),
    profile.blamed !== null && key("blamed", "blamed"),
  ];
  const element = html(
    "figure",
    { tabindex: 0, "aria-label": "Error and range along the graph. The arrow keys move along it." },
    html("p", {}, "Relative error of each line's value", keys),
    charts[0],
    html("p", {}, `Largest value that ${dtype} must hold`, hasBounds && key("bound", "upper bound")),
    charts[1],
    html("p", { class: "ends" }, ends.map((label) => html("span", {}, label))),
    readout,
    html("p", { class: "muted" }, "These are of the one draw that decided the verdict. The row's error is that of its worst result, which may be from another draw."),
  );

  let current;
  function moveTo(at) {
    current = Math.min(Math.max(at, 0), last);
    for (const cursor of cursors) cursor.setAttribute("x", across(profile, current + 0.5));
    readout.textContent = reading(profile, current, blamedLine);
  }
  function point(event) {
    const { left, width } = charts[0].getBoundingClientRect();
    moveTo(Math.floor(((event.clientX - left) / width) * (last + 1)));
  }
  element.addEventListener("pointermove", point);
  element.addEventListener("pointerdown", point);
  element.addEventListener("keydown", (event) => {
    const to = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: last }[event.key];
    if (to === undefined || event.altKey || event.metaKey) return;
    event.preventDefault();
    moveTo(to);
  });
  moveTo(profile.blamed ?? last);
  return element;
}
