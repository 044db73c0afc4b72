// The API's JSON as elements and words. Strings are only ever appended, so they stay text.

const ROWS_AT_ONCE = 100, MOST_KEYS = 30;
const TYPES = { string: "text", int: "whole number", float: "number", bool: "true or false" };
const TAGS = { active: "good", suspended: "useless", expired: "rough", revoked: "rough" };

export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  node.append(...children.flat().filter(Boolean));
  return node;
}

const rounded = (x) => x.toLocaleString("en", x < 100 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 0 });
const when = (time) => new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "short" });
const counted = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;
export const percent = (loss) => `${rounded(100 * loss.share)}%`;
export const isFree = (cost) => cost.exact.slice(1).every((part) => part === "0");

function amounts(loss) {
  const measure = "rho" in loss ? "rho" : "epsilon", short = (x) => Number(x.toPrecision(3));
  return `${measure} ${short(loss[measure])}` + (loss.delta ? `, delta ${short(loss.delta).toExponential()}` : "");
}

/** A refusal of SQL ends with the line at fault and a mark under it, which must stay aligned. */
export function note(kind, words) {
  const [, said, marked] = words.match(/^([^]*)\n(.*\n *\^+)$/) ?? [, words];
  return el(`div.note.${kind}`, said, marked && el("pre", marked));
}

function gauge(part, whole, label) {
  const filled = el("div"), bar = el("div.gauge", filled);
  filled.style.width = `${whole.share ? 100 * part.share / whole.share : 0}%`;
  return Object.assign(bar, { role: "img", ariaLabel: `${label}: ${percent(part)} of ${percent(whole)}` });
}

export function leftView({ allowance, spent, left, expires }, total) {
  const isShort = left.share < (allowance.share - spent.share) * (1 - 1e-9);
  return [
    el("p.figure", el("strong", percent(left)), " of the dataset's privacy budget"),
    gauge(left, allowance, "Left"),
    el("small", `The full bar is your allowance of ${percent(allowance)}. You have spent ${percent(spent)}. `,
      isShort && "The dataset has less left than your allowance does. ",
      "Each new answer uses some up for good. ", expires && `Your token ends on ${when(expires)}.`),
    el("small", `In technical terms, you have ${amounts(left)} left. The whole budget is ${total.words}.`),
  ];
}

function columnsTable(columns) {
  const values = ({ keys, labels, bounds }) => {
    const listed = keys?.slice(0, MOST_KEYS).map((key, i) => labels?.[i] ? `${key} (${labels[i]})` : String(key));
    const rest = keys?.length > MOST_KEYS ? ` and ${rounded(keys.length - MOST_KEYS)} more` : "";
    return [keys && el("div", listed.join(", ") + rest), bounds && el(keys ? "small" : "div", `Kept between ${bounds[0]} and ${bounds[1]}`)];
  };
  return el("table",
    el("thead", el("tr", ["Name", "Type", "Values"].map((name) => el("th", name)))),
    el("tbody", columns.map((x) => el("tr", el("td", el("strong", x.name)), el("td", TYPES[x.type] ?? x.type), el("td", values(x))))));
}

export function columnsView({ columns, public_tables, identifier, periods }) {
  return [
    columnsTable(columns),
    el("small", identifier && `People are told apart by "${identifier}". `, periods && `Periods: ${periods}.`),
    ...Object.entries(public_tables).flatMap(([name, each]) => [
      el("h3", el("code", name), el("span.tag", "public table, for joins")),
      el("p", each.map((x) => `${x.name} (${TYPES[x.type] ?? x.type})`).join(", ")),
    ]),
  ];
}

/** An aggregate names the units of its accuracy, as in "mean × count" or "sum ÷ chosen upper". */
function errorWords({ aggregate, accuracy }, size = 1000) {
  if (accuracy === null || aggregate.includes(" ÷ ")) return "its error depends on a limit that is chosen when the query runs.";
  const [kind, divisor] = aggregate.split(" × "), error = rounded(accuracy);
  if (kind.endsWith("in ranks")) return `within ${error} places of the true value, with the rows put in order.`;
  if (kind.endsWith("in rows")) return `a bound, chosen from counts that are within ±${error} rows.`;
  if (!divisor) return `within ±${error} of the true value.`;
  const within = `${kind === "variance" ? "the variance is " : ""}within ±${rounded(accuracy / size)}`;
  if (divisor !== "count") return `${within} if the ${divisor} is ${rounded(size)}. Twice that halves the error.`;
  return `${within} for a group of ${counted(size, "row")}. Twice the rows halve the error.`;
}

export function forecastView({ cost, left, seconds, summary, refusal }, request) {
  const threshold = Math.max(0, ...summary.map((x) => x.threshold ?? 0));
  const wait = seconds < 1 ? "under a second" : `about ${counted(Math.round(seconds), "second")}`;
  const after = percent({ share: Math.max(0, Number((left.share - cost.share).toFixed(12))) });
  const price = isFree(cost)
    ? [el("p.figure", el("strong", "Free")), el("small", "This was paid for earlier, so it spends nothing.")]
    : [el("p.figure", "Price: ", el("strong", percent(cost)), " of the dataset's budget"),
      el("small", `That is ${amounts(cost)}. `, !refusal && `You would have ${after} left. It takes ${wait}.`)];
  return [
    ...price,
    el("h3", "The error to expect, 19 times in 20"),
    el("ul", summary.map((x) => el("li", el("strong", x.column), ": ", errorWords(x, request.group_size))),
      threshold && el("li", `Groups of fewer than about ${rounded(threshold)} people are left out.`)),
  ];
}

/** No script runs in the frame. The page's policy bars a <style>, so its rules go in as a sheet. */
function chartFrame({ chart, notes, guarantee }) {
  const [style, rules] = chart.match(/<style>([^]*?)<\/style>/);
  const frame = Object.assign(el("iframe"), { title: "The answer as a chart", sandbox: "allow-same-origin" });
  frame.srcdoc = `<!DOCTYPE html><html lang="en">${chart.replace(style, "")}`;
  frame.onload = () => {
    const inner = frame.contentDocument, sheet = new frame.contentWindow.CSSStyleSheet();
    sheet.replaceSync(`${rules} html { overflow: hidden } body { margin: 0 } body .reticent-figure.rt-fragment { padding: 1px; max-width: none }
      @media (min-width: 580px) { body { margin-right: 8px } }`);
    inner.adoptedStyleSheets = [sheet];
    const saidBelow = [notes.join(" "), ...guarantee.split("\n")];
    for (const line of inner.querySelectorAll("p")) line.hidden = saidBelow.includes(line.textContent);
    new ResizeObserver(() => { frame.height = inner.body.offsetHeight; }).observe(inner.body);
  };
  return frame;
}

/** A statistic has two cells, itself and its interval, rounded to what its error allows. */
function resultColumns(columns) {
  const margins = new Set(columns.filter((x) => x.is_margin).map((x) => x.name));
  return columns.flatMap(({ name, type, is_margin }) => {
    if (is_margin && !margins.has(name)) return [];
    if (is_margin && name.endsWith("_rank_error")) return [["95% error", ".number", (row) => row[name] === null ? "–" : `±${rounded(row[name])} places`]];
    if (is_margin && name === "biased_upward") return [["May be too high", "", (row) => row[name] ? "yes" : "no"]];
    if (margins.delete(`${name}_low`) && margins.delete(`${name}_high`)) {
      const shown = (row, end = "") => {
        const value = row[name + end], width = row[`${name}_high`] - row[`${name}_low`];
        if (typeof value !== "number") return value ?? (end ? "no limit" : "–");
        const digits = type === "int" ? 0 : Math.min(12, Math.max(0, 1 - Math.floor(Math.log10(Math.abs(width || value || 1) / 2))));
        return value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
      };
      return [[name, ".number", shown], ["95% interval", ".number", (row) => `${shown(row, "_low")} to ${shown(row, "_high")}`]];
    }
    return [[name, "", (row) => typeof row[name] === "object" && row[name] ? JSON.stringify(row[name]) : String(row[name] ?? "–")]];
  });
}

function resultTable({ columns, rows }) {
  const cells = resultColumns(columns), body = el("tbody"), count = el("small"), more = el("button.quiet", "Show more rows");
  const table = el("div.wide", el("table", el("thead", el("tr", cells.map(([name, kind]) => el(`th${kind}`, name)))), body));
  more.onclick = () => {
    const next = rows.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE);
    body.append(...next.map((row) => el("tr", cells.map(([, kind, text]) => el(`td${kind}`, text(row))))));
    more.hidden = body.rows.length === rows.length;
    count.textContent = more.hidden ? `${counted(rows.length, "row")}.` : `The first ${rounded(body.rows.length)} of ${counted(rows.length, "row")}. The download has them all.`;
    if (more.hidden) table.focus();
  };
  more.onclick();
  return [Object.assign(table, { tabIndex: 0, role: "region", ariaLabel: "The answer as a table" }), count, more];
}

export function resultView(result, request) {
  return [
    el("p", result.charged ? `You paid ${percent(result.cost)}, and have ${percent(result.left)} left.` : "This was free: it was paid for earlier."),
    el("pre", request.sql),
    chartFrame(result),
    el("h3", "As a table"),
    el("p.hint", "Each interval holds the true value 19 times in 20."),
    ...resultTable(result),
    el("h3", "Notes and guarantee"),
    el("ul", [...result.notes, result.guarantee].map((line) => el("li.lines", line))),
  ];
}

export function chargeView({ entry, time, query, request, cost, status }) {
  return el("div", el("pre", request?.sql ?? query),
    el("small", `Entry ${entry} · ${when(time)} · ${isFree(cost) ? "free" : `paid ${percent(cost)}`}`, !request && " · ask it again from your program",
      status !== "answer stored" && el("span.tag.rough", status)));
}

function analystView({ analyst, status, allowance, spent, left, faults, expires }) {
  const name = el("h3", analyst, " ", el(`span.tag${status in TAGS ? `.${TAGS[status]}` : ""}`, status));
  const token = status !== "revoked" && (expires ? `The token ${status === "expired" ? "ended" : "ends"} on ${when(expires)}.` : "The token does not expire.");
  if (isFree(allowance)) return el("li", name, el("small", "A curator sees spending, and asks nothing. ", token));
  return el("li", name, gauge(spent, allowance, "Spent"),
    el("p", "Spent ", el("strong", percent(spent)), ` of the budget, from an allowance of ${percent(allowance)}. `, status === "active" && `${percent(left)} is left.`),
    el("small", `The allowance is ${amounts(allowance)}. Faults: ${faults}. `, token));
}

export function spendingView({ total, spent, left, frozen, analysts }) {
  return [
    frozen === null ? "" : note("warn", `This dataset is frozen: ${frozen}\nNo query is answered until you lift that, with the --lift option of reticent freeze.`),
    el("div.card", el("h2", "The whole budget"),
      el("p.figure", el("strong", percent(spent)), " is spent, and ", el("strong", percent(left)), " is left"),
      gauge(spent, total, "Spent"), el("small", `The total is ${total.words}.`)),
    el("div.card", el("h2", "By analyst"), el("ul.list", analysts.map(analystView))),
  ];
}
