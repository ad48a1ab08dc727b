
// A form is sent once, and only with a session that still holds.

const hasEnded = (response) => response?.status === 401;

function askToSignIn() {
  const dialog = document.getElementById("sign-in");
  if (dialog.open) return;
  const form = dialog.querySelector("form"), refusal = dialog.querySelector("[role=alert]");
  form.onsubmit = async (event) => {
    event.preventDefault();
    const body = new URLSearchParams({ token: form.elements.secret.value, next: "/session" });
    const response = await fetch("/login", { method: "POST", body }).catch(() => null);
    refusal.hidden = Boolean(response?.ok);
    refusal.textContent = response ? "That token cannot sign in here." : "The server cannot be reached.";
    if (response?.ok) { form.reset(); dialog.close(); }
  };
  dialog.showModal();
}

document.addEventListener("submit", async (event) => {
  const { target: form, submitter } = event;
  if (form.method !== "post" || event.defaultPrevented) return;
  if (form.sending === "checked") return void (form.sending = "sent");
  event.preventDefault();
  if (form.sending) return;
  form.sending = "checking";
  const needsOne = document.getElementById("sign-in") && !form.matches("[action='/logout']");
  const ended = needsOne && hasEnded(await fetch("/session").catch(() => null));
  await rest(0); // A form cannot be sent again from inside its own event.
  form.sending = ended ? null : "checked";
  if (ended) return askToSignIn();
  markAsSent(form);
  form.requestSubmit(submitter);
  // If the person stops the request, or it never leaves, they can send it again.
  setTimeout(() => { form.sending = null; }, form.sending === "sent" ? 5000 : 0);
});
addEventListener("pageshow", () => all("form").forEach((form) => { form.sending = null; }));
