// Says what Sayso is waiting for while a form is on its way, and keeps it from being sent twice.

document.addEventListener("submit", (event) => {
  const form = event.target;
  const status = form.querySelector("[data-working]");
  if (!status) return;
  if (form.hasAttribute("aria-busy")) return event.preventDefault();
  form.setAttribute("aria-busy", "true");
  status.textContent = status.dataset.working;
});

// The Back button brings a page back just as it was left.
addEventListener("pageshow", () => {
  for (const status of document.querySelectorAll("[data-working]")) {
    status.textContent = "";
    status.closest("form").removeAttribute("aria-busy");
  }
});
