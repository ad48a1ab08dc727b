
// The server draws the run, so the live view and the stored one cannot disagree. The page is then
// changed only where it differs, which leaves scrolling, focus, selections and typing as they are.
function morph(old, fresh) {
  if (old.nodeType !== Node.ELEMENT_NODE) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  if (old.isEqualNode(fresh)) return;
  const keeps = (name) => name === "open" && (old.open || old.touched); // Nothing folds up unasked.
  for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name) && !keeps(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value && !keeps(name)) old.setAttribute(name, value);
  }
  if (old.matches("textarea, noscript")) return;

  const spare = Map.groupBy(old.childNodes, kindOf);
  const children = [...fresh.childNodes].map((child) => {
    const twin = spare.get(kindOf(child))?.shift();
    if (twin) morph(twin, child);
    return twin ?? child;
  });
  for (const left of spare.values()) for (const child of left) child.remove();
  children.forEach((child, place) => {
    const there = old.childNodes[place] ?? null;
    if (child === there) return;
    if (child.parentNode === old && old.moveBefore) old.moveBefore(child, there);
    else old.insertBefore(child, there);
  });
}
const kindOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("name") ?? node.classList?.[0]}`;

document.addEventListener("click", ({ target }) => {
  const details = target.closest("summary")?.parentElement;
  if (details) details.touched = true;
});

function redraw(live, html) {
  const { status } = live.dataset, focused = document.activeElement;
  const scrolled = all(".scrolls", live).filter((it) => it.scrollTop).map((it) => [it, it.scrollTop]);
  morph(live, new DOMParser().parseFromString(html, "text/html").getElementById("live"));
  for (const [element, top] of scrolled) element.scrollTop = top;
  if (focused.isConnected) focused.focus({ preventScroll: true });
  restoreDrafts();
  if (live.dataset.status !== status) {
    document.getElementById("announcer").textContent = `The run is now ${live.dataset.status}.`;
  }
  const badge = document.getElementById("waiting");
  badge.textContent = live.dataset.waiting;
  badge.hidden = live.dataset.waiting === "0";
}

function watch(live) {
  const run = live.dataset.run, trouble = document.getElementById("connection");
  let source, newest = 0, drawing = false;

  async function draw() {
    if (drawing) return;
    drawing = true;
    while (newest > Number(live.dataset.events)) {
      const seen = new URLSearchParams(all("[data-question]", live).map((it) => ["seen", it.dataset.question]));
      const response = await fetch(`/runs/${run}/live?${seen}`).catch(() => null);
      if (response?.status === 404) return location.reload();
      if (hasEnded(response)) askToSignIn();
      const html = response?.ok && (await response.text().catch(() => null));
      if (html) redraw(live, html);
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
      if (own.readyState !== EventSource.CLOSED) return;
      fetch("/session").then((response) => hasEnded(response) && askToSignIn(), () => null);
      setTimeout(() => own === source && connect(), 5000);
    };
  }
  document.addEventListener("visibilitychange", connect);
  connect();
}
document.addEventListener("DOMContentLoaded", () => all("#live").forEach(watch));
