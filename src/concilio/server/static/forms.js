
// Early checks of forms.

document.addEventListener("input", ({ target }) => target.form && review(target.form));

// The browser can only point to a field that is in view.
document.addEventListener("invalid", ({ target }) => {
  const fold = target.closest("details");
  if (fold) fold.open = true;
}, true);

// What HTML cannot say: two ticks exactly, a text or else a file, and the size of all files.
function review(form) {
  for (const button of all("[data-pair]", form)) button.disabled = all(":checked", form).length !== 2;
  for (const area of all("[data-required]", form)) {
    const input = area.closest(".input");
    area.required = !(input.querySelector("[type=file]").files.length || input.querySelector(".attached :not(:checked)[type=checkbox]"));
  }
  for (const picker of all("[data-most]", form)) {
    // Kept files and text are left to the server, which knows what replaces what and gives it all back.
    const files = all("[type=file]", form).flatMap((input) => [...input.files]);
    const size = files.reduce((sum, file) => sum + file.size, 0);
    const most = Number(picker.dataset.most);
    const [has, takes] = [size, most].map((bytes) => bytes.toLocaleString("en"));
    picker.setCustomValidity(size > most ? `The files come to ${has} bytes, and this server takes ${takes}.` : "");
  }
}
addEventListener("pageshow", () => all("form").forEach(review));
