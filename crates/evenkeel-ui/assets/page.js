// @ts-check
// Keeps the screen current: asks the server for it again, and changes only what differs, so that
// focus, selections and scroll positions stay.

const EVERY_MS = 300;
const HIDDEN_EVERY_MS = 20000;
const ANSWER_WITHIN_MS = 5000;

const opened = document.documentElement.dataset.opened ?? "";
let shown = "";
let timer = 0;
/** Only the latest request may change the screen. */
let turn = 0;

/** @returns {Promise<void>} */
async function refresh() {
  const own = ++turn;
  clearTimeout(timer);
  /** @type {() => void} */
  let update;
  try {
    const signal = AbortSignal.timeout(ANSWER_WITHIN_MS);
    const rests = document.hidden && !document.body.classList.contains("stale");
    const headers = { "evenkeel-opened": opened, ...(rests && { "evenkeel-hidden": "true" }) };
    const response = await fetch(location.href, { headers, signal });
    const text = await response.text();
    update = response.ok ? () => show(text) : () => warn(text);
  } catch {
    update = () => warn("Its server does not answer: see that evenkeel ui is running.");
  }
  if (own !== turn) return;
  timer = setTimeout(refresh, document.hidden ? HIDDEN_EVERY_MS : EVERY_MS);
  update();
}

/** @param {string} html @returns {void} */
function show(html) {
  if (!html || html === shown) return;
  shown = html;
  const fresh = new DOMParser().parseFromString(html, "text/html");
  const focused = document.activeElement;
  document.title = fresh.title;
  morph(document.body, fresh.body);
  // An element that has moved has lost the focus.
  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

/** @param {string} why @returns {void} */
function warn(why) {
  if (shown === why) return;
  shown = why;
  document.title = "Stale · Evenkeel";
  document.body.classList.add("stale");
  document.getElementById("pulse")?.replaceChildren(element("span", "badge problem", "Stale"));
  document.getElementById("banners")?.replaceChildren(element("p", "banner alarm", `This page is stale. ${why}`));
}

/** @param {string} tag @param {string} className @param {string} textContent @returns {HTMLElement} */
function element(tag, className, textContent) {
  return Object.assign(document.createElement(tag), { className, textContent });
}

/** Nodes with the same identity stand for the same thing. @param {Node} node @returns {string} */
function identity(node) {
  return node instanceof Element ? `${node.nodeName} ${node.id} ${node.getAttribute("data-key")}` : node.nodeName;
}

/** Makes `old` like `fresh`. @param {Node} old @param {Node} fresh @returns {void} */
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);

  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const child of old.childNodes) {
    const alike = spare.get(identity(child)) ?? [];
    spare.set(identity(child), alike);
    alike.push(child);
  }
  const children = [...fresh.childNodes].map((child) => {
    const kept = spare.get(identity(child))?.shift();
    if (kept) morph(kept, child);
    return kept ?? child;
  });
  for (const unused of [...spare.values()].flat()) unused.remove();
  let next = old.firstChild;
  for (const child of children) {
    if (child === next) next = child.nextSibling;
    else old.insertBefore(child, next);
  }
}

/** Puts the filters into the address. @param {Event} event @returns {void} */
function filter(event) {
  const form = event.target instanceof Element && event.target.closest("form.filters");
  if (!(form instanceof HTMLFormElement)) return;
  event.preventDefault();
  const fields = [...new FormData(form)].filter(([, value]) => value).map(([name, value]) => [name, String(value)]);
  history.replaceState(null, "", fields.length ? `?${new URLSearchParams(fields)}` : location.pathname);
  refresh();
}

document.addEventListener("input", filter);
document.addEventListener("submit", filter);

// Back may lead to other filters without loading the page again.
window.addEventListener("popstate", () => {
  const asked = new URLSearchParams(location.search);
  for (const field of document.querySelectorAll(".filters [name]")) {
    if (field instanceof HTMLInputElement || field instanceof HTMLSelectElement) field.value = asked.get(field.name) ?? "";
  }
});

// A second click on a plan's button would confirm it twice.
document.querySelector("form.confirm")?.addEventListener("submit", () => {
  document.querySelector("form.confirm button")?.setAttribute("disabled", "");
  document.querySelector("form.confirm")?.append(element("span", "why", "Checking the plan against the hub…"));
});

// Back to a plan shows the plan as it is now.
window.addEventListener("pageshow", (event) => {
  if (event.persisted && document.querySelector("form.confirm")) location.replace(location.href);
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search instanceof HTMLElement && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});

if (document.documentElement.hasAttribute("data-live")) {
  document.addEventListener("visibilitychange", refresh);
  timer = setTimeout(refresh, EVERY_MS / 2);
}
