// What a row opens to: its diagnosis, repairs and figures, and its plot or a compiler's traceback.

async function unpackDetails() {
  const packed = atob(document.getElementById("details").textContent);
  const bytes = new Uint8Array(packed.length).map((_, at) => packed.charCodeAt(at));
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
}

function wordsOf({ headline, lines, traceback, repairs, words }) {
  return [headline, ...lines.map(([, body]) => body), traceback.join("\n"), ...repairs.flat(), ...words].join("\n");
}

// A browser would break a line between the hyphens of a flag.
function withWholeFlags(words) {
  return words.split(/(--[a-z][a-z-]{0,20})/).map((part, at) => (at % 2 ? html("span", { class: "whole" }, part) : part));
}

// Where the browser withholds its clipboard, as on a page served over plain HTTP, the text is left selected.
function copyable(style, content) {
  const [text, button] = [html("pre", { class: style }, withWholeFlags(content)), html("button", { type: "button" }, "Copy")];
  button.addEventListener("click", async () => {
    try {
      await navigator.clipboard.writeText(content);
      button.textContent = "Copied";
    } catch {
      getSelection().selectAllChildren(text);
    }
  });
  button.addEventListener("blur", () => (button.textContent = "Copy"));
  return html("div", { class: "copyable" }, text, button);
}

function repairOf([reason, nodes]) {
  return [html("p", { class: "repaired" }, reason), nodes && html("p", { class: "nodes", tabindex: 0 }, nodes)];
}

function withLines(profile) {
  let line = 0;
  return { ...profile, lines: profile.lines.map((step) => (line += step)) };
}

function panel(row, { headline, lines, rule, line, commands, traceback, repairs, facts, profile }) {
  const listed = Object.entries({
    operator: row.op,
    ...facts,
    "worst result's error": row.error,
    "eager's error": row.eager,
    speedup: row.speedup,
    "low FLOPs": row.flops,
    "casts added": row.casts,
    "seconds to judge": row.seconds,
  }).filter(([, fact]) => fact && fact !== "-");
  const diagnosis = html(
    "div",
    { class: "diagnosis" },
    headline && html("p", { class: `headline ${row.verdict}` }, headline),
    lines.map(([kind, body]) => html("p", { class: kind }, withWholeFlags(body))),
    rule.length && copyable("rule", rule.join("\n")),
    repairs.flatMap(repairOf),
    commands.length && html("p", { class: "next-steps" }, "To find the cause, in the folder where graphnet ran:"),
    commands.map((command) => copyable("command", command)),
    html("dl", {}, listed.flatMap(([name, fact]) => [html("dt", {}, name), html("dd", {}, fact)])),
  );
  const nothing = !row.compiler && html("p", { class: "muted" }, "No plot: this row has no measurements along the graph.");
  const beside = traceback.length ? copyable("traceback", traceback.join("\n")) : profile && plot(withLines(profile), row.dtype, line);
  return html("div", { class: "halves" }, diagnosis, beside || nothing);
}
