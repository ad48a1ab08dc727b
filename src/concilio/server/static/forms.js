
// Early checks of forms.

document.addEventListener("change", ({ target }) => target.form && review(target.form));

// What HTML cannot say: two ticks exactly, a text or else a file, and the size of all files.
function review(form) {
  for (const button of all("[data-pair]", form)) button.disabled = all(":checked", form).length !== 2;
  for (const area of all("[data-required]", form)) {
    area.required = !form.elements[area.name.replace("input.", "file.")].files.length;
  }
  for (const picker of all("[data-most]", form)) {
    const files = all("[type=file]", form).flatMap((input) => [...input.files]);
    const size = files.reduce((sum, file) => sum + file.size, 0);
    picker.setCustomValidity(size > picker.dataset.most ? "The files are too large for this server." : "");
  }
}
addEventListener("pageshow", () => all("form").forEach(review));
