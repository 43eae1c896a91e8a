// The Chat page's conveniences. Its forms and links also work without this script.
// The common script keeps the messages up to date, and sends the forms.

const DRAFT_MS = 200; // How often an unfinished answer is fetched.
const NEAR_END_PIXELS = 80;
const COPIED_MS = 1500;
const NOTICE_MS = 6000;

const part = (name) => document.getElementById(`chat-${name}`);
const chat = document.getElementById("chat");
const [scroller, log, composer, box, menu] = ["scroller", "log", "composer", "box", "menu"].map(part);
const fields = composer.elements;
const { refresh } = await import(part("script").dataset.console);

// On a touch screen, focusing the box would cover half of the page with keys.
const hasKeyboard = () => !matchMedia("(pointer: coarse)").matches;

let followsEnd = true;
let anchor = null; // During an update: the element that must stay in place, and where it is.
let lastMessage = log.lastElementChild?.id;
let attached = [];
let sentText = "";
let noticeTimer;

// Scrolling

function scrollToEnd() {
  followsEnd = true;
  scroller.scrollTop = scroller.scrollHeight;
  part("jump").hidden = true;
}

/** The page follows new messages, unless somebody is reading above or about to press a button. */
function chooseAnchor() {
  const top = scroller.getBoundingClientRect().top;
  const aimedAt = matchMedia("(hover: hover)").matches && log.querySelector(".chat-buttons:hover");
  const read = !followsEnd && [...log.children].find((one) => one.getBoundingClientRect().bottom > top);
  const element = aimedAt || read;
  anchor = element && { element, top: element.getBoundingClientRect().top };
}

/** A table that scrolls sideways must take the focus, so that the arrow keys can scroll it. */
function makeTablesFocusable() {
  for (const block of log.querySelectorAll(".chat-message:not(.is-card) pre")) block.tabIndex = 0;
}

function afterUpdate() {
  makeTablesFocusable();
  if (anchor?.element?.isConnected) {
    scroller.scrollTop += anchor.element.getBoundingClientRect().top - anchor.top;
  } else if (followsEnd) {
    scrollToEnd();
  }
  const last = log.lastElementChild;
  if (last && last.id !== lastMessage && "asksReply" in last.dataset) replyTo(last);
  lastMessage = last?.id;
}

async function showEarlier(link) {
  const view = link.getAttribute("href");
  document.body.dataset.view = view;
  for (const field of document.getElementsByName("_view")) field.value = view;
  followsEnd = false;
  log.ariaLive = "off"; // Old messages are no news to a screen reader.
  await refresh(true);
  log.ariaLive = null;
}

// A draft is stored nowhere, so the page's stream does not report it.
async function followDrafts() {
  if (!document.hidden && part("work").children.length) await refresh();
  setTimeout(followDrafts, DRAFT_MS);
}

// The box

function write(text) {
  box.value = text;
  onInput();
}

function onInput() {
  box.style.height = "auto";
  box.style.height = `${box.scrollHeight}px`;
  if (followsEnd) scrollToEnd();
  offerCommands();
}

function replyTo(message) {
  fields.reply_to.value = message?.dataset.number ?? "";
  part("replying").hidden = !message;
  if (!message) return;
  const shown = message.querySelector(".prose, .chat-file bdi, .chat-picture img");
  part("replying-to").textContent = shown.alt ?? shown.textContent;
  box.focus();
}

function attach(files) {
  const transfer = new DataTransfer();
  for (const file of files) transfer.items.add(file);
  fields.files.files = transfer.files;
  attached = files;
  part("attached").replaceChildren(...files.map(chipFor));
}

function chipFor(file) {
  const chip = part("chip").content.cloneNode(true);
  const button = chip.querySelector("button");
  chip.querySelector("span").textContent = file.name;
  button.ariaLabel = `${button.title}: ${file.name}`;
  button.addEventListener("click", () => {
    attach(attached.filter((other) => other !== file));
    box.focus();
  });
  return chip;
}

function addFiles(files) {
  const all = [...attached, ...files];
  const { most, largest } = fields.files.dataset;
  const size = all.reduce((sum, file) => sum + file.size, 0);
  const fits = all.length <= Number(most) && size <= Number(largest);
  part("too-large").hidden = fits;
  attach(fits ? all : attached);
  box.focus();
}

function afterSending({ target: form }) {
  if (form.matches(".chat-buttons")) {
    clearTimeout(noticeTimer);
    noticeTimer = setTimeout(() => document.querySelector("#notices .info")?.remove(), NOTICE_MS);
    return;
  }
  // A form that failed keeps its key, so that sending it again cannot post a second message.
  form.elements.key.value = crypto.getRandomValues(new BigUint64Array(1))[0].toString(36);
  if (form === composer) {
    write(box.value.startsWith(sentText) ? box.value.slice(sentText.length) : box.value);
    part("too-large").hidden = true;
    attach([]);
    replyTo(null);
  }
  // Stop, Why? and the ideas vanish once they are used, which would leave the focus nowhere.
  if (form !== composer && hasKeyboard()) box.focus();
  scrollToEnd();
}

// The menu of commands

const offered = () => [...menu.children].filter((option) => !option.hidden);

function offerCommands() {
  const typed = /^\/\w*$/.test(box.value) ? box.value.toLowerCase() : null;
  for (const option of menu.children) option.hidden = !option.dataset.command.startsWith(typed);
  menu.hidden = !offered().length;
  const exact = offered().find((option) => option.dataset.command === typed);
  highlight(exact ?? offered()[0]);
}

function highlight(chosen) {
  for (const option of menu.children) option.ariaSelected = String(option === chosen);
  if (!chosen) return box.removeAttribute("aria-activedescendant");
  box.setAttribute("aria-activedescendant", chosen.id);
  chosen.scrollIntoView({ block: "nearest" });
}

function onMenuKey(event) {
  const options = offered();
  const at = options.findIndex((option) => option.ariaSelected === "true");
  const command = options[at].dataset.command;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const completes = event.key === "Tab" ? !event.shiftKey : event.key === "Enter" && command !== box.value;
  if (step) {
    highlight(options.at((at + step) % options.length));
  } else if (completes) {
    write(`${command} `);
  } else if (event.key === "Escape") {
    menu.hidden = true;
    highlight(null);
  } else {
    return;
  }
  event.preventDefault();
}

// What the small buttons and links do

const ACTIONS = {
  earlier: showEarlier,
  jump: scrollToEnd,
  reply: (target) => replyTo(target.closest(".chat-message")),
  "no-reply": () => replyTo(null),
  commands() {
    if (!box.value || box.value === "/") write(menu.hidden ? "/" : "");
    box.focus();
  },
  command(option) {
    write(`${option.dataset.command} `);
    box.focus();
  },
  async copy(button) {
    const text = button.closest(".chat-message").querySelector(".prose");
    if (navigator.clipboard) {
      await navigator.clipboard.writeText(text.innerText);
    } else {
      // On plain HTTP a browser offers only this older way. If it fails, the text stays selected.
      getSelection().selectAllChildren(text);
      if (!document.execCommand("copy")) return;
      getSelection().removeAllRanges();
    }
    button.classList.add("is-done");
    setTimeout(() => button.classList.remove("is-done"), COPIED_MS);
  },
};

// Start

chat.addEventListener("click", (event) => {
  const target = event.target.closest("[data-action]");
  if (!target) return;
  event.preventDefault();
  ACTIONS[target.dataset.action](target);
});
composer.addEventListener("submit", (event) => {
  if (!box.value.trim() && !attached.length) {
    event.preventDefault();
    box.focus();
  } else if (!composer.hasAttribute("aria-busy")) {
    sentText = box.value;
  }
});
chat.addEventListener("sayso:sent", afterSending);
document.addEventListener("sayso:updating", chooseAnchor);
document.addEventListener("sayso:updated", afterUpdate);

box.addEventListener("input", onInput);
box.addEventListener("keydown", (event) => {
  if (event.isComposing) return; // Enter then picks a word, as when typing Chinese.
  if (!menu.hidden) onMenuKey(event);
  if (event.defaultPrevented) return;
  if (event.key === "Escape") replyTo(null);
  if (event.key === "Enter" && !event.shiftKey && hasKeyboard()) {
    event.preventDefault();
    composer.requestSubmit();
  }
});
box.addEventListener("paste", (event) => {
  // Text copied from an office program comes with a picture of itself, which is not wanted.
  if (!event.clipboardData.files.length || event.clipboardData.types.includes("text/plain")) return;
  event.preventDefault();
  addFiles(event.clipboardData.files);
});
fields.files.addEventListener("change", () => addFiles(fields.files.files));
chat.addEventListener("dragover", (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  chat.classList.add("is-dropping");
});
chat.addEventListener("dragleave", () => chat.classList.remove("is-dropping"));
chat.addEventListener("drop", (event) => {
  chat.classList.remove("is-dropping");
  if (!event.dataTransfer.files.length) return;
  event.preventDefault();
  addFiles(event.dataTransfer.files);
});

scroller.addEventListener("scroll", () => {
  followsEnd = scroller.scrollHeight - scroller.scrollTop - scroller.clientHeight < NEAR_END_PIXELS;
  part("jump").hidden = followsEnd;
});
// On an iPhone the keyboard covers the page without resizing it, so the chat fits what is left.
visualViewport.addEventListener("resize", () => {
  const covered = visualViewport.scale > 1 ? 0 : Math.max(0, innerHeight - visualViewport.height);
  chat.style.setProperty("--keyboard", `${covered}px`);
  if (covered) scrollTo(0, 0);
  if (followsEnd) scrollToEnd();
});

chat.classList.add("is-live");
makeTablesFocusable();
scrollToEnd();
followDrafts();
if (hasKeyboard()) box.focus();
