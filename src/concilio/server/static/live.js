
// The server draws the run, so the live view and the stored one cannot disagree.
function swap(html) {
  const old = document.getElementById("live");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("live");
  const focused = document.activeElement;
  for (const details of all("details[id]", old)) {
    const twin = fresh.querySelector(`#${CSS.escape(details.id)}`);
    if (twin && details.matches(".menu")) twin.replaceWith(details); // It may hold what is being typed.
    else if (twin && details.dataset.touched) Object.assign(twin, { open: details.open }).dataset.touched = "1";
  }
  old.replaceWith(fresh);
  if (focused.isConnected) focused.focus({ preventScroll: true });
  if (fresh.dataset.status !== old.dataset.status) {
    document.getElementById("announcer").textContent = `The run is now ${fresh.dataset.status}.`;
  }
  const badge = document.getElementById("waiting");
  badge.textContent = fresh.dataset.waiting;
  badge.hidden = fresh.dataset.waiting === "0";
  return fresh;
}
document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) details.dataset.touched = "1";
});

function watch(live) {
  const run = live.dataset.run, trouble = document.getElementById("connection");
  let source, newest = 0, drawing = false;

  async function draw() {
    if (drawing) return;
    drawing = true;
    while (newest > Number(live.dataset.events)) {
      const response = await fetch(`/runs/${run}/live`).catch(() => null);
      if (response?.redirected || response?.status === 404) return location.reload();
      const html = response?.ok && (await response.text().catch(() => null));
      if (html) live = swap(html);
      trouble.hidden = Boolean(html);
      await rest(html ? 500 : 2000);
    }
    drawing = false;
    if ("finished" in live.dataset) source?.close();
  }

  // A browser has only six connections to a server, so a hidden tab gives its own back.
  function connect() {
    source?.close();
    if (document.hidden || "finished" in live.dataset) return;
    let ended = false;
    const own = (source = new EventSource(`/v1/runs/${run}/events?after=${live.dataset.events}`));
    own.onopen = () => { trouble.hidden = true; ended = false; };
    own.onmessage = ({ lastEventId }) => { newest = Number(lastEventId); draw(); };
    own.addEventListener("end", () => { ended = true; });
    own.onerror = () => {
      trouble.hidden = ended;
      ended = false;
      if (own.readyState === EventSource.CLOSED) setTimeout(() => own === source && connect(), 5000);
    };
  }
  document.addEventListener("visibilitychange", connect);
  connect();
}
document.addEventListener("DOMContentLoaded", () => all("#live").forEach(watch));
