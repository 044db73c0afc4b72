// Signing in, pricing and paying. Only `answerWithin` sends a query that is not a dry run.

import { chargeView, columnsView, el, forecastView, isFree, leftView, note, percent, resultView, spendingView } from "./views.js";

const ENTRIES_AT_ONCE = 10;
const DOWN = "The service is not answering.\nTry again in a moment, which never charges twice. If this lasts, tell the curator.";
const CHANGED = "You have changed the question, so see its price again.";
const $ = (id) => document.getElementById(id);
const kept = (name) => `reticent ${new URL(".", location).pathname} ${name}`;
let dataset, priced, shown, oldest, edits = 0;

async function call(path, body) {
  const headers = { Authorization: `Bearer ${encodeURIComponent(sessionStorage.getItem(kept("token")))}`, "Content-Type": "application/json" };
  let response, content;
  try {
    response = await fetch(`v1/datasets${path}`, { headers, method: body ? "POST" : "GET", body: JSON.stringify(body) });
    if (response.ok && body?.format === "csv") return await response.blob();
    content = JSON.parse(await response.text(), keepingDigits);
  } catch {
    throw new Error(DOWN);
  }
  if (!response.ok) throw Object.assign(new Error(content.error ?? DOWN), { status: response.status });
  return content;
}

/** JavaScript would round a key above 2^53. */
const keepingDigits = (_, value, raw) => Math.abs(value) > Number.MAX_SAFE_INTEGER && /^-?\d+$/.test(raw?.source) ? raw.source : value;
const own = (path, body) => call(`/${encodeURIComponent(dataset.name)}/${path}`, body);
const dryRun = (request) => own("queries", { ...request, dry_run: true });

/** A price can change after it was shown, so it is checked again just before the query. */
async function answerWithin(agreed, request, format) {
  const { cost, refusal } = await dryRun(request);
  if (!isFree(cost) && !(agreed && cost.share <= agreed.share && cost.delta <= agreed.delta)) {
    if (agreed) dropPrice();
    const change = agreed && !isFree(agreed) ? "The price has risen" : "This answer is no longer free";
    throw new Error(`${change}: it would now cost ${percent(cost)} of the dataset's budget.\nNothing was charged. To pay that, see the query's price under "Ask a question".`);
  }
  if (refusal) throw new Error(refusal);
  return own("queries", { ...request, format });
}

/** One act runs at a time, so a second click does nothing. `place` shows how it went. */
async function act(place, doing, work) {
  if (document.body.matches(".busy")) return;
  document.body.classList.add("busy");
  place.replaceChildren(el("p.hint", doing));
  try {
    place.replaceChildren(await work() ?? "");
  } catch (error) {
    place.replaceChildren();
    if (error.status === 401) {
      sessionStorage.removeItem(kept("token"));
      place = $("door-says");
    }
    if (place === $("door-says")) show("door", "Sign in");
    if (error.status === 403 && dataset) await showBudget().catch(() => {});
    place.replaceChildren(note("bad", error.message));
    place.scrollIntoView({ block: "nearest" });
  } finally {
    document.body.classList.remove("busy");
  }
}

function show(id, title) {
  for (const section of document.querySelectorAll("section")) section.hidden = section.id !== id;
  const heading = $(id).querySelector("h1");
  heading.textContent = title;
  document.title = `${title} · Reticent`;
  $("account").hidden = id === "door";
  (id === "door" ? $("token") : heading).focus();
}

async function enter() {
  [dataset] = (await call("")).datasets;
  $("token").value = "";
  $("who").textContent = dataset.budget.analyst;
  if (dataset.budget.status === "curator") {
    await showSpending();
    return show("curator", `Spending on "${dataset.name}"`);
  }
  if (location.pathname.endsWith("/curator")) return show("wrong-door", "This page needs a curator's token");
  const measure = "rho" in dataset.total ? "rho" : "epsilon";
  $("measure").value = measure;
  $("measure-name").textContent = measure === "rho" ? "A rho" : "An epsilon";
  $(measure).value ||= Number((dataset.total[measure] * dataset.default_share).toPrecision(3));
  $("share").value ||= Number((100 * dataset.default_share).toPrecision(12));
  $("sql").value ||= sessionStorage.getItem(kept("sql")) ?? example(dataset);
  $("more").hidden = !dataset.total.delta;
  $("stored").hidden = !dataset.reuse;
  $("protects").textContent = dataset.protects;
  $("columns").replaceChildren(...columnsView(dataset));
  $("schema").open = dataset.columns.length <= 12;
  $("answer").hidden = true;
  dropPrice();
  await Promise.all([showBudget(), showHistory()]);
  show("analyst", `Ask about "${dataset.name}"`);
}

function example({ columns, identifier }) {
  const quoted = ({ name }) => `"${name.replaceAll('"', '""')}"`;
  const usable = columns.filter((x) => x.name !== identifier);
  const key = usable.find((x) => x.keys), number = usable.find((x) => x.bounds && x !== key);
  const parts = [key && quoted(key), "COUNT(*) AS count", number && `AVG(${quoted(number)}) AS average`];
  return `SELECT ${parts.filter(Boolean).join(", ")}\nFROM data${key ? `\nGROUP BY ${quoted(key)}` : ""}`;
}

async function showBudget() {
  const budget = await own("budget");
  $("left").replaceChildren(...leftView(budget, dataset.total));
  $("standing").replaceChildren(budget.status !== "suspended" ? "" : note("warn",
    "You are suspended, because too many of your queries were late or failed.\nNo query is answered until the curator lifts that."));
}

async function showSpending() {
  $("spending").replaceChildren(...spendingView(await own("analysts")));
}

async function showHistory(before) {
  const { entries } = await own(`history?limit=${ENTRIES_AT_ONCE + 1}${before ? `&before=${before}` : ""}`);
  const page = entries.slice(0, ENTRIES_AT_ONCE), items = page.map(historyItem);
  $("history")[before ? "append" : "replaceChildren"](...items);
  $("no-history").hidden = items.length > 0;
  $("older").hidden = entries.length === page.length;
  $("history-says").replaceChildren();
  oldest = page.at(-1)?.entry;
  if (before) items[0].focus();
}

function historyItem(charge) {
  const says = Object.assign(el("div"), { ariaLive: "polite" });
  const open = Object.assign(el("button.quiet", "Open"), { ariaLabel: `Open entry ${charge.entry}` });
  open.onclick = () => act(says, "Opening…", async () => showAnswer(await answerWithin(null, charge.request, "chart"), charge.request));
  const canOpen = charge.request && charge.status !== "retracted";
  return Object.assign(el("li", chargeView(charge), canOpen && open, says), { tabIndex: -1 });
}

function showAnswer(result, request) {
  shown = request;
  $("answer").hidden = false;
  $("result").replaceChildren(...resultView(result, request));
  $("answer-says").replaceChildren();
  $("answer").querySelector("h2").focus({ preventScroll: true });
  $("answer").scrollIntoView();
}

function numberIn(id, wanted, isGood = (x) => x > 0) {
  const value = Number($(id).value.trim() || NaN);
  if (Number.isFinite(value) && isGood(value)) return value;
  if (id === "delta") $("more").open = true;
  $(id).ariaInvalid = "true";
  $(id).focus();
  throw new Error(`"${$(id).labels[0].textContent}" needs ${wanted}.`);
}

function typedRequest() {
  const way = $("ask").elements.way.value, request = { sql: $("sql").value }, has = (id) => $(id).value.trim();
  if (way === "spend") return { ...request, spend: false };
  request[way] = way === "share"
    ? Number((numberIn(way, "a number above 0 and up to 100, such as 2.5", (x) => x > 0 && x <= 100) / 100).toPrecision(12))
    : numberIn(way, "a number above 0");
  if (way === "accuracy" && has("column")) request.column = has("column");
  if (way === "accuracy" && has("group_size")) request.group_size = numberIn("group_size", "a whole number, such as 1000", (x) => x > 0 && Number.isInteger(x));
  if (has("delta")) request.delta = numberIn("delta", "a number from 0 to below 1, such as 1e-9", (x) => x >= 0 && x < 1);
  return request;
}

function dropPrice() {
  edits++;
  priced = undefined;
  $("price").hidden = true;
  $("check").classList.add("primary");
}

$("ask").oninput = ({ target }) => {
  if (!$("price").hidden) $("ask-says").replaceChildren(el("p.hint", CHANGED));
  dropPrice();
  target.ariaInvalid = null;
  for (const field of document.querySelectorAll("[data-way]")) field.hidden = field.dataset.way !== $("ask").elements.way.value;
  if (target === $("sql")) sessionStorage.setItem(kept("sql"), target.value);
};

$("ask").onsubmit = (event) => {
  event.preventDefault();
  act($("ask-says"), "Working out the price…", async () => {
    dropPrice();
    const request = typedRequest(), asOf = edits, [forecast] = await Promise.all([dryRun(request), showBudget()]);
    if (edits !== asOf) return el("p.hint", CHANGED);
    $("forecast").replaceChildren(...forecastView(forecast, request));
    $("pay").textContent = isFree(forecast.cost) ? "Show the answer" : `Pay ${percent(forecast.cost)} and show the answer`;
    $("pay").hidden = Boolean(forecast.refusal);
    $("price").hidden = false;
    $("price").focus({ preventScroll: true });
    $("price").scrollIntoView({ block: "nearest" });
    if (forecast.refusal) throw new Error(forecast.refusal);
    $("check").classList.remove("primary");
    priced = { request, cost: forecast.cost };
  });
};

$("pay").onclick = () => act($("ask-says"), "Getting the answer…", async () => {
  const { request, cost } = priced;
  try {
    const result = await answerWithin(cost, request, "chart");
    dropPrice();
    showAnswer(result, request);
  } finally {
    // A query that failed may have been charged too.
    await Promise.all([showBudget(), showHistory()]).catch((error) => $("history-says").replaceChildren(note("bad", error.message)));
  }
});

$("download").onclick = () => act($("answer-says"), "Getting the file…", async () => {
  const href = URL.createObjectURL(await answerWithin(null, shown, "csv"));
  Object.assign(el("a"), { href, download: `${dataset.name}.csv` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
});

$("older").onclick = () => act($("history-says"), "Looking…", () => showHistory(oldest));

$("refresh").onclick = () => act($("curator-says"), "Looking…", async () => {
  await showSpending();
  return el("p.hint", `Refreshed at ${new Date().toLocaleTimeString("en-GB")}.`);
});

$("sign-in").onsubmit = (event) => {
  event.preventDefault();
  act($("door-says"), "Signing in…", () => {
    sessionStorage.setItem(kept("token"), $("token").value.trim());
    return enter();
  });
};

$("sign-out").onclick = () => {
  for (const name of ["token", "sql"]) sessionStorage.removeItem(kept(name));
  location.reload();
};

show("door", "Sign in");
if (sessionStorage.getItem(kept("token"))) act($("door-says"), "Signing in…", enter);
