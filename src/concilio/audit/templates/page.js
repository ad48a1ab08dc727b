// The page reads well without this. It listens on the document, so a redrawn record needs no more.

// A long text is in the page once. Opening a call puts it back in its prompt.
document.addEventListener("toggle", ({ target }) => {
  if (!target.open || !target.matches(".call")) return;
  for (let link; (link = target.querySelector("a.shared")); ) {
    link.replaceWith(...document.getElementById(link.hash.slice(1)).cloneNode(true).childNodes);
  }
}, true);

function unfold(hash) {
  const target = document.getElementById(hash.slice(1));
  if (target instanceof HTMLDetailsElement) target.open = true;
}
document.addEventListener("click", ({ target }) => unfold(target.closest("a")?.hash ?? ""));
document.addEventListener("DOMContentLoaded", () => unfold(location.hash));

// Paper cannot be unfolded. Sources and prompts are left out unless the reader opened them.
let unfolded = [];
addEventListener("beforeprint", () => {
  const folded = document.querySelectorAll(".record details:not([open], .aside)");
  unfolded = [...folded].filter((details) => !details.closest("#prompts"));
  for (const details of unfolded) details.open = true;
});
addEventListener("afterprint", () => {
  for (const details of unfolded) details.open = false;
});
