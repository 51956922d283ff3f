// Keeps a page up to date. The server renders everything, and this only moves its elements into
// place, so every page also works without it.

const $ = (id) => document.getElementById(id);

// What the server last sent for each element: the browser's copy differs once a person opens it.
const sent = new WeakMap();
const remember = (element) => (sent.set(element, element.outerHTML), element);

async function load(url) {
  const response = await fetch(url);
  // The session or the access has ended, and the page that says so should take this one's place.
  if ([401, 403, 404].includes(response.status)) location.reload();
  if (!response.ok) throw new Error(`The server answered ${response.status}.`);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

function refresh(old, fresh) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && old.contains(selection.anchorNode);
  if (sent.get(old) === fresh.outerHTML || (selected && old.matches("[data-live]"))) return;
  const folds = [old, ...old.querySelectorAll("*")].filter((it) => it.matches("details[id]"));
  const focusable = (within) => [...within.querySelectorAll("a, button, summary")];
  const focus = focusable(old).indexOf(document.activeElement);
  const { scrollLeft, scrollTop } = old;
  old.replaceWith(remember(fresh));
  for (const fold of folds) $(fold.id)?.toggleAttribute("open", fold.open);
  focusable(fresh)[focus]?.focus({ preventScroll: true });
  fresh.scrollTo(scrollLeft, scrollTop);
}

function merge(page) {
  const end = () => $("steps")?.getBoundingClientRect().bottom;
  const before = end();
  for (const step of page.querySelectorAll("#steps > [id]")) {
    if ($(step.id)) refresh($(step.id), step);
    else $("steps").append(remember(step));
  }
  for (const region of page.querySelectorAll("[data-live]")) {
    if ($(region.id)) refresh($(region.id), region);
  }
  // Someone who has scrolled down to the end of the transcript stays at its end.
  if (scrollY > 0 && before <= innerHeight) scrollBy(0, end() - before);
  for (const spinner of document.getAnimations()) spinner.startTime = 0; // or a swap would jerk it
}

const pause = (seconds) => new Promise((done) => setTimeout(done, seconds * 1000));
const shown = () =>
  new Promise((done) => document.addEventListener("visibilitychange", done, { once: true }));

async function follow() {
  while ($("poll")) {
    await pause($("poll").dataset.seconds);
    if (document.hidden) await shown();
    try {
      merge(await load($("poll").dataset.url || location.href));
      $("offline").hidden = true;
    } catch {
      $("offline").hidden = false;
    }
  }
}

async function showEarlier(link) {
  const page = await load(link.href);
  if (!link.isConnected) return; // a second click got there first
  const top = $("steps").firstElementChild;
  const before = top.getBoundingClientRect().top;
  $("steps").prepend(...page.querySelectorAll("#steps > [id]"));
  $("earlier").replaceWith(page.getElementById("earlier"));
  scrollBy(0, top.getBoundingClientRect().top - before);
}

document.addEventListener("click", (event) => {
  if (!event.target.matches("a.earlier")) return;
  event.preventDefault();
  showEarlier(event.target);
});
document.addEventListener("change", (event) => event.target.closest("[data-instant]")?.submit());
document.addEventListener("submit", (event) => event.submitter?.setAttribute("aria-busy", true));
document.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.metaKey || event.ctrlKey)) event.target.form?.requestSubmit();
});

// The set-up link's token is in a cookie by now, and should stay out of the history.
if (location.pathname === "/setup") history.replaceState(null, "", "/setup");
$("forward")?.click();
document.querySelectorAll("[data-live]").forEach(remember);
follow();
