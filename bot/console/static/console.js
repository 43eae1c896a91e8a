// Keeps a page's live regions up to date, and sends its live forms without loading it again.
// Every page also works without this script.

const SETTLING_MS = 600; // A button that has just moved or appeared takes no press for this long.
const AFTER_TOUCH_MS = 400; // Updates wait this long after a finger is lifted.
const NOTICE_MS = 6000;
const FIELDS = "input:not([type=hidden]), textarea, select";

const notices = document.getElementById("notices");
const served = new WeakMap(); // Each live element's HTML, as the server sent it.
let latest = null; // The newest copy of the page, while some of it is still to be shown.
let isTouched = false;
let touchTimer;
let stream = null;
let fetching = Promise.resolve();
let isRefreshQueued = false;

// Replacing elements

function remember(region) {
  for (const element of [region, ...region.children]) served.set(element, element.outerHTML);
}

function isEdited(field) {
  if (field.type === "checkbox" || field.type === "radio") return field.checked !== field.defaultChecked;
  if (field.options) return field.selectedIndex !== Math.max(0, [...field.options].findIndex((o) => o.defaultSelected));
  return field.value !== field.defaultValue;
}

/** Find the element in `root` that stands for one of an older copy. */
function counterpart(old, root) {
  if (old.id) return root.querySelector(`#${CSS.escape(old.id)}`);
  const formOf = (element) => element.closest("form")?.getAttribute("id");
  const keyOf = (e) => [formOf(e), e.name, e.getAttribute("value"), e.getAttribute("href"), e.textContent].join();
  return [...root.querySelectorAll(old.tagName)].find((one) => keyOf(one) === keyOf(old));
}

/** Copy what the person has typed, ticked and unfolded into the element that replaces `old`. */
function carryOver(old, fresh) {
  for (const field of [...old.querySelectorAll(FIELDS)].filter(isEdited)) {
    const twin = counterpart(field, fresh);
    if (!twin) continue;
    if (field.type === "file") twin.files = field.files;
    else Object.assign(twin, { value: field.value, checked: field.checked });
  }
  for (const details of old.querySelectorAll("details[open]")) {
    const twin = details.id ? counterpart(details, fresh) : counterpart(details.firstElementChild, fresh)?.parentElement;
    if (twin) twin.open = true;
  }
}

function hasItems(region) {
  const nodes = [...region.childNodes];
  return nodes.every((node) => node.id || (node.nodeType === Node.TEXT_NODE && !node.data.trim()));
}

/** Update one region, and return whether all of it could be. Items that are unchanged stay. */
function updateRegion(region, fresh, isForced) {
  const html = fresh.outerHTML;
  if (served.get(region) === html) return true;
  if (!hasItems(region) || !hasItems(fresh)) {
    if (!isForced && region.matches(":hover") && region.querySelector("button") && canHover()) return false;
    remember(fresh);
    carryOver(region, fresh);
    region.replaceChildren(...fresh.childNodes);
    served.set(region, html);
    return true;
  }

  const items = [...region.children];
  const wanted = new Map([...fresh.children].map((item) => [item.id, item]));
  // While the pointer is on an item with buttons, nothing before it changes and it stays in place.
  const isHeld = (item) => item.matches(":hover") && item.querySelector("button");
  const held = isForced || !canHover() ? -1 : items.findIndex(isHeld);
  const freshIds = [...wanted.keys()];
  const fixedIds = items.slice(0, held + 1).map((item) => item.id);
  const isWhole = fixedIds.every((id, at) => freshIds[at] === id);
  const firstFree = Math.max(-1, ...fixedIds.map((id) => freshIds.indexOf(id))) + 1;
  let isComplete = isWhole;

  items.forEach((item, at) => {
    const twin = wanted.get(item.id);
    if (twin && served.get(item) === twin.outerHTML) return;
    if (at < held || (at === held && !twin)) {
      item.classList.add("outdated");
      for (const button of item.querySelectorAll("button")) button.disabled = true;
      served.delete(item);
      isComplete = false;
    } else if (twin) {
      served.set(twin, twin.outerHTML);
      carryOver(item, twin);
      item.replaceWith(twin);
    } else {
      item.remove();
    }
  });

  const present = new Map([...region.children].map((item) => [item.id, item]));
  let previous = region.children[held] ?? null;
  for (const id of freshIds.slice(firstFree)) {
    const item = present.get(id) ?? wanted.get(id);
    if (!present.has(id)) served.set(item, item.outerHTML);
    const next = previous ? previous.nextElementSibling : region.firstElementChild;
    if (item !== next) region.insertBefore(item, next);
    previous = item;
  }
  served.set(region, isComplete ? html : null);
  return isComplete;
}

function canHover() {
  return matchMedia("(hover: hover)").matches;
}

/** Make a change to the page. Focus stays, and no button slides under a press that is on its way. */
function steadily(change) {
  const buttons = () => [...document.querySelectorAll("[data-live] :is(button, .button)")];
  const placeOf = (button) => Math.round(button.getBoundingClientRect().top);
  const places = new Map(buttons().map((button) => [button, placeOf(button)]));
  const focused = document.activeElement;
  const region = focused?.closest("[data-live]");
  const { selectionStart, selectionEnd } = focused ?? {};

  document.dispatchEvent(new Event("sayso:updating"));
  change();
  if (focused && focused !== document.activeElement) {
    const twin = focused.isConnected ? focused : counterpart(focused, document);
    // Focus never passes to another item's button, where Enter would decide the wrong thing.
    if (!twin && region) region.tabIndex = -1;
    (twin ?? region)?.focus({ preventScroll: true });
    if (twin && typeof selectionStart === "number") twin.setSelectionRange(selectionStart, selectionEnd);
  }
  document.dispatchEvent(new Event("sayso:updated"));

  for (const button of buttons().filter((one) => places.get(one) !== placeOf(one))) {
    button.classList.add("settling");
    setTimeout(() => button.classList.remove("settling"), SETTLING_MS);
  }
}

/** Show the newest copy of the page. It is forced when the person's own form has changed it. */
function showLatest(isForced = false) {
  if (!latest || (!isForced && (isTouched || document.querySelector("[data-live] :popover-open")))) return;
  const page = latest;
  latest = null;
  steadily(() => {
    for (const region of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(region.id);
      if (fresh && !updateRegion(region, document.importNode(fresh, true), isForced)) latest = page;
    }
  });
}

// Notices

function showNotices(elements) {
  notices.replaceChildren(...elements);
  for (const notice of notices.querySelectorAll(".good")) setTimeout(() => notice.remove(), NOTICE_MS);
}

function showOffline() {
  const notice = Object.assign(document.createElement("div"), { className: "notice danger" });
  notice.textContent = notices.dataset.offline;
  showNotices([notice]);
}

// Fetching

async function parsed(response) {
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

async function fetchPage(isAfterForm) {
  const headers = isAfterForm ? {} : { "Sayso-Script": "refresh" };
  const response = await fetch(document.body.dataset.view, { headers });
  if (response.status >= 500) throw new Error(response.statusText);
  if (!response.ok || response.redirected) return location.assign(document.body.dataset.view);
  latest = await parsed(response);
  document.body.dataset.version = latest.body.dataset.version;
  if (isAfterForm) showNotices([...latest.getElementById("notices").children]);
  showLatest(isAfterForm);
}

/** Fetch the page again and update its live regions. Fetches take turns, so the newest wins. */
export function refresh(isAfterForm = false) {
  if (isRefreshQueued && !isAfterForm) return fetching;
  isRefreshQueued = true;
  fetching = fetching
    .then(() => {
      isRefreshQueued = false;
      return fetchPage(isAfterForm);
    })
    .catch(listenAgainSoon);
  return fetching;
}

/** Keep one stream open while the tab is visible. A browser has only six connections for a host. */
function listen() {
  stream?.close();
  stream = null;
  if (document.hidden) return;
  const url = new URL(document.body.dataset.view, location.href);
  url.searchParams.set("live", document.body.dataset.version);
  stream = new EventSource(url);
  stream.addEventListener("changed", () => refresh());
  stream.addEventListener("ended", () => location.assign(document.body.dataset.view));
  stream.addEventListener("error", ({ target }) => {
    // A browser gives up after an answer that is no stream, such as a proxy's during a restart.
    if (target.readyState === EventSource.CLOSED) setTimeout(() => refresh().then(listen), 3000);
  });
}

function listenAgainSoon() {
  if (stream?.readyState !== EventSource.CLOSED) setTimeout(listen, 3000);
}

// Forms

async function send(form, submitter) {
  const data = new FormData(form, submitter);
  const sent = new Map([...form.querySelectorAll(FIELDS)].map((field) => [field, field.value]));
  const response = await fetch(submitter?.getAttribute("formaction") ?? form.getAttribute("action"), {
    method: "POST",
    headers: { "Sayso-Script": "form" },
    body: form.getAttribute("enctype") ? data : new URLSearchParams(data),
  });
  if (response.status !== 204) return showRefusal(form, await parsed(response));
  const target = response.headers.get("Sayso-Location");
  if (!target) return;
  if (target !== document.body.dataset.view) return location.assign(target);
  // What was typed while the form was on its way belongs to the next one.
  const typedSince = [...sent].filter(([field, value]) => field.value !== value).map(([f]) => [f, f.value]);
  form.reset();
  for (const [field, value] of typedSince) if (field.type !== "file") field.value = value;
  clearProblems(form);
  form.dispatchEvent(new Event("sayso:sent", { bubbles: true }));
  form.removeAttribute("aria-busy");
  await refresh(true);
}

function clearProblems(form) {
  for (const problem of form.querySelectorAll("[data-problem]")) problem.remove();
  for (const field of form.querySelectorAll("[aria-invalid]")) field.removeAttribute("aria-invalid");
}

/** Show why a form was refused. The form itself stays, with all that was typed and chosen. */
function showRefusal(form, page) {
  clearProblems(form);
  const problem = page.querySelector("[data-problem]");
  if (problem && form.isConnected) {
    const field = form.querySelector(`#${CSS.escape(page.querySelector("[aria-invalid]")?.id ?? "-")}`);
    field?.setAttribute("aria-invalid", "true");
    steadily(() => (field ? field.parentElement.append(problem) : form.prepend(problem)));
    (field ?? problem).focus();
    return;
  }
  const reasons = problem ? [problem] : [...page.querySelectorAll("#problem .notice, #notices .notice")];
  if (reasons.length) showNotices(reasons);
  else showOffline();
  refresh();
}

async function onSubmit(event) {
  const form = event.target;
  if (event.defaultPrevented || !form.hasAttribute("data-live-form")) return;
  event.preventDefault();
  if (form.hasAttribute("aria-busy")) return;
  form.setAttribute("aria-busy", "true");
  form.querySelector(":popover-open")?.hidePopover();
  await send(form, event.submitter).catch(showOffline);
  form.removeAttribute("aria-busy");
}

// Signing in

/** Move a link's token from the fragment into the form. Only the button's press spends it. */
function readLink() {
  const token = location.hash.slice(1);
  document.getElementById("link").value = token;
  document.getElementById("link-field").hidden = true;
  document.getElementById("with-link").hidden = false;
  document.getElementById("sign-in").hidden = !token;
  document.getElementById("without-link").hidden = Boolean(token);
}

// Start

function onLift() {
  touchTimer = setTimeout(() => {
    isTouched = false;
    showLatest();
  }, AFTER_TOUCH_MS);
}

if (document.body.dataset.view) {
  document.querySelectorAll("[data-live]").forEach(remember);
  showNotices([...notices.children]);
  document.addEventListener("submit", onSubmit);
  document.addEventListener("pointerdown", () => {
    clearTimeout(touchTimer);
    isTouched = true;
  });
  document.addEventListener("click", () => notices.replaceChildren());
  for (const name of ["pointerup", "pointercancel", "contextmenu"]) document.addEventListener(name, onLift);
  document.addEventListener("pointerover", () => showLatest());
  document.documentElement.addEventListener("pointerleave", () => showLatest());
  document.addEventListener("toggle", () => showLatest(), true);
  document.addEventListener("visibilitychange", listen);
  addEventListener("pagehide", () => stream?.close());
  addEventListener("pageshow", (event) => event.persisted && listen());
  listen();
} else if (document.getElementById("sign-in")) {
  readLink();
  addEventListener("hashchange", readLink);
}
