// Shows the fields that apply, and keeps the server up to date. All decisions are made there.
"use strict";

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const byId = (id) => document.getElementById(id);

// "kind=mean,sum" holds for either value, and "by0|by1" if either field is filled in.
// "by0.type=date" tests the chosen column's type. " & " joins tests, and " / " offers others.
function holds(form, condition) {
  const valueOf = (place) => {
    const [name, part] = place.split(".");
    return part ? form.elements[name].selectedOptions[0].dataset[part] : form.elements[name].value;
  };
  const passes = (test) => {
    const [names, values] = test.split("=");
    const given = names.split("|").map(valueOf);
    return values === undefined ? given.some(Boolean) : values.split(",").includes(given[0]);
  };
  return condition.split(" / ").some((tests) => tests.split(" & ").every(passes));
}

function showWhatApplies(form) {
  for (const part of all("[data-when]", form)) part.hidden = !holds(form, part.dataset.when);
}

// An option carries the bounds and keys that were declared, or typed before, for its column.
function suggest(select) {
  for (const pair of select.dataset.fills.split(" ")) {
    const [source, target] = pair.split("=");
    const field = byId(target);
    if (field.value && field.value !== field.dataset.suggested) continue;
    field.value = field.dataset.suggested = select.selectedOptions[0].dataset[source] ?? "";
  }
}

function setError(field, message) {
  const error = byId(`${field.name}-error`);
  if (error) Object.assign(error, { textContent: message, hidden: !message });
  if (message) return field.setAttribute("aria-invalid", "true");
  field.removeAttribute("aria-invalid");
  // It stays in the list at the top, crossed out, so that the page does not jump.
  for (const link of all('[role="alert"] a')) {
    if (link.hash === `#${field.name}`) link.classList.add("mended");
  }
}

// One request at a time, and then the newest values, so that answers cannot arrive out of order.
function keepSaved(form) {
  let changed = false;
  let busy = false;
  const body = () => new URLSearchParams(new FormData(form));
  async function save() {
    changed = true;
    if (busy) return;
    busy = true;
    form.classList.add("updating");
    try {
      while (changed) {
        changed = false;
        const response = await fetch(form.dataset.save, { method: "POST", body: body() });
        if (response.redirected || !response.ok) return location.reload();
        // The server's templates have escaped whatever the user or the file wrote.
        for (const [id, html] of Object.entries(await response.json())) {
          if (byId(id)) byId(id).innerHTML = html;
        }
      }
      byId("offline").hidden = true;
    } catch {
      byId("offline").hidden = false;
    } finally {
      busy = false;
      form.classList.remove("updating");
    }
  }
  form.addEventListener("input", (event) => event.target.id === "find" || save());
  form.addEventListener("submit", () => (changed = false));
  addEventListener("pagehide", () => changed && navigator.sendBeacon(form.dataset.save, body()));
}

for (const form of all("form")) {
  showWhatApplies(form);
  form.addEventListener("input", ({ target }) => {
    if (target.dataset.fills) suggest(target);
    if (target.dataset.answers && !byId("answers").value) byId("answers").value = target.dataset.answers;
    if (target.dataset.percent) byId("percent").value = target.dataset.percent;
    if (target.dataset.mirrors) byId(target.dataset.mirrors).value = target.value;
    for (const slider of all("[data-mirrors]", form)) {
      slider.value = byId(slider.dataset.mirrors).value.replace(",", ".");
    }
    setError(target, "");
    showWhatApplies(form);
  });
  form.addEventListener("submit", (event) => {
    const upload = form.querySelector("[data-most]");
    if (upload?.files[0]?.size > upload?.dataset.most) {
      setError(upload, `This file is too large to upload: the most is ${upload.dataset.most / 1e6} MB.`);
      upload.value = "";
      upload.focus();
      event.preventDefault();
    } else if (form.dataset.busy && event.submitter) {
      event.submitter.textContent = form.dataset.busy;
      event.submitter.setAttribute("aria-disabled", "true");
    }
  });
  if (form.dataset.save) keepSaved(form);
}

byId("find")?.parentElement.removeAttribute("hidden");
byId("find")?.addEventListener("input", ({ target }) => {
  const wanted = target.value.toLowerCase();
  for (const row of all("[data-name]")) {
    row.hidden = !row.dataset.name.toLowerCase().includes(wanted) && !row.querySelector("input:checked");
  }
});
byId("find")?.addEventListener("keydown", (event) => event.key === "Enter" && event.preventDefault());

for (const link of all('[role="alert"] a[href^="#"]')) {
  link.addEventListener("click", (event) => {
    const place = byId(link.hash.slice(1));
    const field = place?.matches("input, select, textarea") ? place : place?.querySelector("input");
    if (!field || field.type === "hidden") return;
    event.preventDefault();
    field.closest("details")?.setAttribute("open", "");
    field.focus();
    field.scrollIntoView({ block: "center" });
  });
}

for (const frame of all("iframe")) {
  const fit = () => {
    const page = frame.contentDocument?.body;
    if (page?.offsetHeight) frame.style.height = `${page.offsetHeight + 4}px`;
  };
  frame.addEventListener("load", fit);
  addEventListener("resize", fit);
  fit();
}

// Once the work has ended, the same address shows how.
async function follow(bar) {
  try {
    const response = await fetch(bar.dataset.follows);
    const { stage } = response.ok ? await response.json() : {};
    if (!stage) return location.replace(location.pathname);
    const [what, done] = stage;
    if (byId("stage").textContent !== what) byId("stage").textContent = what;
    if (done === null) bar.removeAttribute("value");
    else bar.value = done;
    byId("offline").hidden = true;
  } catch {
    byId("offline").hidden = false;
  }
  setTimeout(follow, 700, bar);
}
all("[data-follows]").forEach(follow);

// A page that the browser kept whole may show a budget that has since been spent.
addEventListener("pageshow", (event) => event.persisted && location.reload());
