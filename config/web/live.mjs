// Keeps a page in step with its runs, and sends its forms to the API. The server renders every page.

const token = new URLSearchParams(location.search).get("token");
const key = `?token=${token}`;
const runId = document.body.dataset.run;
// The events are about runs, which are not every owner's to see.
const polls = document.body.hasAttribute("data-polls");
const main = element("main");

let renderedAt = performance.now();
let isRefreshing = false;
let isOutdated = false;
let isDeciding = false;
/** @type {EventSource | undefined} */
let events;

/** @param {string} id */
function element(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/**
 * Makes `old` look like `fresh`, and keeps what a person has typed, opened, scrolled or focused.
 * @param {Element} old
 * @param {Element} fresh
 */
function morph(old, fresh) {
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
  }
  /** @param {Element} node */
  const identity = (node) => `${node.nodeName}#${node.getAttribute("id") ?? ""}`;
  if (old.innerHTML === fresh.innerHTML) return;
  const spare = Map.groupBy([...old.children].reverse(), identity);
  const wanted = [...fresh.childNodes].map((child) => {
    const kept = child instanceof Element && spare.get(identity(child))?.pop();
    if (kept) morph(kept, child);
    return kept || child;
  });
  // Moving an element would take its focus away, so what is kept stays, and the rest is put around it.
  const isWanted = new Set(wanted);
  for (const child of [...old.childNodes]) if (!isWanted.has(child)) child.remove();
  let place = old.firstChild;
  for (const child of wanted) {
    if (child === place) place = place.nextSibling;
    else old.insertBefore(child, place);
  }
}

/**
 * A text field with an id keeps its text even when its form moves to another part of the page.
 * @param {() => void} change
 */
function keepingDrafts(change) {
  const [drafts, focused] = [[...main.querySelectorAll("textarea")].filter((one) => one.id && one.value), document.activeElement];
  change();
  for (const draft of drafts.filter((one) => !one.isConnected)) {
    document.getElementById(draft.id)?.replaceWith(draft);
    draft.closest("details")?.setAttribute("open", "");
    if (draft === focused) draft.focus();
  }
}

/** One request at a time, and a rest as long as it took, however fast the changes come. */
async function refresh() {
  isOutdated = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isOutdated && !isDeciding) {
    isOutdated = false;
    const started = performance.now();
    // A page whose link has expired stays as it is, with whatever was typed into it.
    const text = await fetch(location.href).then((response) => (response.status === 401 ? "" : response.text())).catch(() => "");
    const page = new DOMParser().parseFromString(text, "text/html");
    const fresh = page.getElementById("main");
    if (fresh && !isDeciding) {
      keepingDrafts(() => morph(main, fresh));
      document.title = page.title;
      renderedAt = performance.now();
    }
    await new Promise((done) => setTimeout(done, performance.now() - started));
  }
  isRefreshing = false;
}

/** A browser opens only six connections to a server, so a tab that is out of sight gives its own back. */
function listen() {
  events?.close();
  if (document.hidden || polls) return;
  const source = new EventSource(`/api/events${key}`);
  source.onmessage = ({ data }) => {
    const changed = JSON.parse(data).run_id;
    showConnection("");
    if (!runId || !changed || changed === runId) refresh();
  };
  source.onerror = () =>
    showConnection(
      source.readyState === EventSource.CLOSED
        ? "The dashboard was started again. Open the new link that it printed. What you have typed stays here for you to copy."
        : "The dashboard is not answering, so this page may be out of date. Your runs go on without it.",
    );
  events = source;
}

/** @param {string} problem */
function showConnection(problem) {
  Object.assign(element("offline"), { hidden: !problem, textContent: problem });
  Object.assign(element("connection"), { className: problem ? "bad" : "good", textContent: problem ? "Offline" : "Live" });
}

/** @param {string} reason */
function showRefusal(reason) {
  element("refusal").hidden = !reason;
  element("refusal").children[0].textContent = reason;
}

/**
 * `data-field` names a key of the request. Under it, `data-key` makes a map and `data-list` a list.
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} submitter
 */
function read(form, submitter) {
  /** @type {Record<string, any>} */
  const request = {};
  const inputs = [...form.querySelectorAll("input, textarea, select"), ...(submitter ? [submitter] : [])];
  for (const input of /** @type {HTMLInputElement[]} */ (inputs)) {
    const { field, key, list, json, evenEmpty } = input.dataset;
    const isChosen = !["checkbox", "radio"].includes(input.type) || input.checked;
    const isGiven = evenEmpty === undefined ? input.value.trim() !== "" : input.checkVisibility();
    if (!field || !isChosen || !isGiven) continue;
    const value = input.type === "number" ? input.valueAsNumber : json === undefined ? input.value : JSON.parse(input.value);
    if (list !== undefined) (request[field] ??= []).push(value);
    else request[field] = key === undefined ? value : { ...request[field], [key]: value };
  }
  return request;
}

/** @param {SubmitEvent} event */
async function decide(event) {
  event.preventDefault();
  const form = /** @type {HTMLFormElement} */ (event.target);
  if (isDeciding) return;
  isDeciding = true;
  showRefusal("");
  event.submitter?.setAttribute("aria-busy", "true");
  try {
    const request = read(form, event.submitter);
    const headers = { "Content-Type": "application/json", Authorization: `Bearer ${token}` };
    const response = await fetch(String(form.getAttribute("data-post")), { method: "POST", headers, body: JSON.stringify(request) });
    const answer = await response.json();
    if (!response.ok) return showRefusal(answer.error);
    if (request.action === "resume" && answer.stop_reason) showRefusal(`That is saved, and the run is still stopped: ${answer.stop_reason}`);
    HTMLFormElement.prototype.reset.call(form);
    form.closest("details")?.removeAttribute("open");
    if (form.hasAttribute("data-opens")) location.assign(`/runs/${answer.run_id}${key}`);
    else if (form.hasAttribute("data-then")) location.assign(`${form.getAttribute("data-then")}${key}`);
    else main.focus();
  } catch {
    showRefusal("The dashboard did not answer, so this may not have been saved. `autocode status` will say.");
  } finally {
    event.submitter?.removeAttribute("aria-busy");
    isDeciding = false;
    refresh();
  }
}

/** @param {number} seconds */
function duration(seconds) {
  const whole = Math.floor(seconds);
  const parts = whole < 3600 ? [[whole / 60, "min"], [whole % 60, "s"]] : [[whole / 3600, "h"], [(whole / 60) % 60, "min"]];
  const said = /** @type {[number, string][]} */ (parts).filter(([count]) => count >= 1);
  return said.map(([count, unit]) => `${Math.floor(count)} ${unit}`).join(" ") || "0 s";
}

function tick() {
  if (!element("offline").hidden) return;
  for (const clock of main.querySelectorAll("[data-clock]")) {
    const seconds = Number(clock.getAttribute("data-clock")) + (performance.now() - renderedAt) / 1000;
    if (clock instanceof HTMLProgressElement) clock.value = seconds;
    else clock.textContent = duration(seconds);
  }
}

document.addEventListener("submit", decide);
document.addEventListener("visibilitychange", listen);
document.addEventListener("keydown", ({ key, ctrlKey, metaKey, target }) => {
  if (key === "Escape") showRefusal("");
  if (key === "Enter" && (ctrlKey || metaKey) && target instanceof HTMLTextAreaElement) target.form?.querySelector("button")?.click();
});
element("refusal").children[1].addEventListener("click", () => showRefusal(""));
setInterval(tick, 1000);
if (polls) setInterval(() => document.hidden || refresh(), 2000);
listen();
