
// What a person has typed into a decision lasts, in this tab, until it is recorded or discarded.

const drafts = {
  all: () => JSON.parse(sessionStorage.getItem("drafts") ?? "{}"),
  set: (key, draft) => sessionStorage.setItem("drafts", JSON.stringify({ ...drafts.all(), [key]: draft })),
};

document.addEventListener("input", ({ target: { form } }) => {
  if (!form?.dataset.draft) return;
  const { text, position, by, choose, shown } = Object.fromEntries(new FormData(form));
  drafts.set(form.dataset.draft, text ? { text, position, by, choose, shown } : undefined);
});

function markAsSent(form) {
  const draft = drafts.all()[form.dataset.draft];
  if (draft) drafts.set(form.dataset.draft, { ...draft, sent: true });
  if (form.matches("[action='/logout']")) sessionStorage.clear();
}

// Each draft goes back into its form. One whose question has gone is shown as a stray.
function restoreDrafts() {
  const strays = document.getElementById("strays");
  if (!strays) return;
  const shown = [];
  for (const [key, draft] of Object.entries(drafts.all())) {
    const [run] = key.split(" ");
    const form = all("[data-draft]").find((form) => form.dataset.draft === key);
    if (form) refill(form, draft);
    else if (run.startsWith(strays.dataset.run) && !document.querySelector("[data-unrecorded]")) {
      shown.push(all(":scope > *", strays).find((it) => it.dataset.key === key) ?? stray(key, run, draft));
    }
  }
  for (const old of all(":scope > *", strays)) if (!shown.includes(old)) old.remove();
  strays.append(...shown.filter((it) => !it.isConnected));
}

function refill({ elements }, { shown, ...draft }) {
  if (shown !== elements.shown.value) {
    Object.assign(elements.replaced, { hidden: false, disabled: false });
    delete draft.choose; // It was a choice among other texts.
  }
  if (elements.text.value) return;
  for (const name of ["text", "position", "by", "choose"]) {
    if (elements[name] && draft[name]) elements[name].value = draft[name];
  }
}

function stray(key, run, { text }) {
  const make = (tag, fields) => Object.assign(document.createElement(tag), fields);
  const notice = make("div", { className: "notice" }), about = make("p", { className: "meta" });
  const discard = make("button", { className: "plain", textContent: "Discard" });
  discard.onclick = () => { drafts.set(key, undefined); notice.remove(); };
  about.append("What you wrote for ", make("a", { href: `/runs/${run}`, textContent: `run ${run.slice(0, 8)}` }));
  about.append(" is not recorded. It is kept here: ", discard);
  notice.append(about, make("p", { className: "verbatim", textContent: text }));
  notice.dataset.key = key;
  return notice;
}

document.addEventListener("DOMContentLoaded", () => {
  const recorded = document.querySelector("[data-recorded]")?.dataset.recorded;
  for (const [key, { sent, ...draft }] of Object.entries(drafts.all())) {
    if (sent) drafts.set(key, key.startsWith(recorded) ? undefined : draft);
  }
  if (recorded) {
    const address = new URL(location);
    address.searchParams.delete("decided");
    history.replaceState(null, "", address);
  }
  restoreDrafts();
});
