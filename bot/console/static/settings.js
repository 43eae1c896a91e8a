// Offers the browser's time zones, and waits for the restart that follows a change of the settings.

const LOOK_MS = 400;
const SLOW_MS = 45000;

function offerZones() {
  const zones = Intl.supportedValuesOf("timeZone").map((zone) => new Option(zone));
  document.getElementById("zones")?.append(...zones);
  for (const field of document.querySelectorAll("[data-own-zone]")) {
    field.value ||= Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

async function isBack() {
  try {
    const response = await fetch(location.href);
    // While Sayso is away, a proxy answers with an error of its own.
    return response.status < 500 && !(await response.text()).includes('id="restarting"');
  } catch {
    return false;
  }
}

async function waitForRestart(form) {
  setTimeout(() => (document.getElementById("slow").hidden = false), SLOW_MS);
  // If this is lost, the restart begins by itself a little later.
  await fetch(form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }).catch(() => {});
  do await new Promise((resolve) => setTimeout(resolve, LOOK_MS));
  while (!(await isBack()));
  location.reload();
}

offerZones();
const restarting = document.getElementById("restarting");
if (restarting) addEventListener("load", () => waitForRestart(restarting));
