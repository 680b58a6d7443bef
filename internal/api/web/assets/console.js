// What the pages cannot do alone: send the server the time zone, stay live, and mark and keep edits.
"use strict";

// The server draws every time, in the zone that this cookie names.
function reportZone() {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const cookie = `rackd_zone=${zone}`;
  const reported = () => document.cookie.split("; ").includes(cookie);
  if (!zone || reported()) return;
  document.cookie = `${cookie}; Path=/; Max-Age=31536000; SameSite=Lax`;
  // Only a cookie that has just changed reloads, so a zone that the server lacks cannot loop.
  const drawnIn = document.body.dataset.zone;
  if (reported() && drawnIn && drawnIn !== zone) location.reload();
}

// A live page asks for itself again until the answer has no data-poll. Each request stands alone,
// so any replica can answer it, and a restart only delays it.
async function stayLive() {
  const patience = 30000;
  const longestPause = 10000;
  const connection = document.getElementById("connection");
  const drawn = new Map([...document.querySelectorAll("[data-live]")].map((region) => [region, region.innerHTML]));
  let failures = 0;

  while (document.body.dataset.poll) {
    const pause = document.body.dataset.poll * (document.hidden ? 5 : 1 + failures);
    await new Promise((resume) => setTimeout(resume, Math.min(pause, longestPause)));
    try {
      const response = await fetch(location.href, { signal: AbortSignal.timeout(patience) });
      // The session has ended, or the page is gone: the server's own page says which.
      if (response.redirected || [403, 404].includes(response.status)) return location.reload();
      if (!response.ok) throw new Error(response.statusText);
      redraw(drawn, new DOMParser().parseFromString(await response.text(), "text/html"));
      failures = 0;
      connection.textContent = "";
    } catch {
      if (failures++ === 0) connection.textContent = "rackd is not answering, so this page may be out of date. Trying again…";
    }
  }
}

// redraw replaces only the regions that changed, so that the others keep their selection and scroll.
function redraw(drawn, fresh) {
  const focused = document.activeElement;
  for (const [region, html] of drawn) {
    const next = fresh.getElementById(region.id);
    if (next.innerHTML === html) continue;
    drawn.set(region, next.innerHTML);
    region.replaceChildren(...next.childNodes);
  }
  if (!focused.isConnected) document.getElementById(focused.id)?.focus({ preventScroll: true });
  document.title = fresh.title;
  if (!fresh.body.dataset.poll) delete document.body.dataset.poll;
}

function markEdits(editor) {
  const mark = () => {
    let edits = 0;
    for (const control of editor.querySelectorAll("[data-stored]")) {
      edits += control.closest(".param").classList.toggle("edited", control.value.trim() !== control.dataset.stored);
    }
    const count = document.getElementById("edit-count");
    const words = `${edits || "No"} ${edits === 1 ? "edit" : "edits"}`;
    if (count.textContent !== words) count.textContent = words;
  };
  editor.addEventListener("input", mark);
  mark();
}

// No page is cached, and these may answer a POST. So each keeps its edits in its entry of the browser's history,
// under the address of the form. Going back then loads the form afresh, with nothing to send again.
function keepEdits(form) {
  const kept = (control) =>
    ["reason", "not_before", "not_after", "trim"].includes(control.name) ||
    (control.name.startsWith("p.") && control.value.trim() !== control.dataset.stored);
  for (const [name, value] of history.state?.edits ?? []) {
    const control = form.elements.namedItem(name);
    if (control?.type === "checkbox") control.checked = true;
    else if (control) control.value = value;
  }
  const keep = () => {
    const controls = [...form.elements].filter((control) => kept(control) && (control.type !== "checkbox" || control.checked));
    history.replaceState({ edits: controls.map(({ name, value }) => [name, value]) }, "", form.dataset.form + location.hash);
  };
  form.addEventListener("change", keep);
  form.addEventListener("submit", keep);
  keep();
}

reportZone();
stayLive();
document.querySelectorAll("[data-form]").forEach(keepEdits);
document.querySelectorAll("#editor").forEach(markEdits);
