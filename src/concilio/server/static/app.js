
// The web app. Every page and form works without this; it adds the live view and early checks.

const all = (selector, root = document) => [...root.querySelectorAll(selector)];
const rest = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

document.addEventListener("change", ({ target }) => {
  if (target.matches("[data-submits]")) target.form.requestSubmit();
  // The card shows only the winner, so another proposal unfolds when it is picked.
  if (target.name === "choose" && target.value) target.closest(".option").querySelector("details").open = true;
});

document.addEventListener("click", (event) => {
  for (const menu of all(".menu[open]")) if (!menu.contains(event.target)) menu.open = false;
  // A rejection needs its reason, though not the choice that an approval needs.
  const button = event.target.closest("[data-needs]");
  if (button && !button.form.elements[button.dataset.needs].reportValidity()) event.preventDefault();
});
document.addEventListener("keydown", ({ key }) => {
  if (key === "Escape") for (const menu of all(".menu[open]")) menu.open = false;
});
