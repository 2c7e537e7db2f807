// What a row opens to: its diagnosis, repairs, figures and plot.

async function unpackDetails() {
  const packed = atob(document.getElementById("details").textContent);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function wordsOf({ headline, lines, repairs }) {
  return [headline, ...lines.map(([, body]) => body), ...repairs.flat()].join("\n");
}

function repairOf([reason, ...nodes]) {
  const widened = html("p", { class: "nodes", tabindex: 0 }, `${nodes.length} in float32: ${nodes.join(", ")}`);
  return [html("p", { class: "repaired" }, reason), ...(nodes.length ? [widened] : [])];
}

function withLines(profile) {
  let line = 0;
  return { ...profile, lines: profile.lines.map((step) => (line += step)) };
}

function panel(row, { headline, lines, repairs, facts, profile }) {
  const listed = Object.entries({
    operator: row.op,
    ...facts,
    "low FLOPs": row.flops,
    "casts added": row.casts,
    seconds: row.seconds,
  }).filter(([, fact]) => fact && fact !== "-");
  const diagnosis = html(
    "div",
    { class: "diagnosis" },
    headline && html("p", { class: `headline ${row.verdict}` }, headline),
    lines.map(([kind, body]) => html("p", { class: kind }, body)),
    repairs.flatMap(repairOf),
    html("dl", {}, listed.flatMap(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)])),
  );
  const nothing = html("p", { class: "muted" }, "No plot: this row has no measurements along the graph.");
  return html("div", { class: "halves" }, diagnosis, profile ? plot(withLines(profile), row.dtype) : nothing);
}
