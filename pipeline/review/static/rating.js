// Stores each score as it is chosen, and lets the keyboard do everything.
// Without this script the form still works, and stores its scores when it is sent.

const form = document.querySelector("#scores");
const state = document.querySelector("#state");
const questions = [...form.querySelectorAll("fieldset")];
let saving = Promise.resolve(); // One request at a time, so that the latest score is stored last.

async function save() {
  const body = new URLSearchParams(new FormData(form));
  const stored = await fetch(`${form.action}?stay`, { method: "POST", body, keepalive: true }).then(
    (response) => response.ok,
    () => false,
  );
  state.textContent = stored ? "" : "Not saved: the server does not answer. Try again when it is back.";
  return stored;
}

function focus(question, options) {
  (question?.querySelector(":checked") ?? question?.querySelector("input"))?.focus(options);
}

form.addEventListener("change", () => {
  saving = saving.then(save);
});

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  saving = saving.then(save);
  if (await saving) form.submit();
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  const current = Math.max(0, questions.findIndex((each) => each.contains(document.activeElement)));
  // By position too: the digits of a Czech or French keyboard need Shift.
  const digit = /^\d$/.test(event.key) ? event.key : event.code.match(/^Digit(\d)$/)?.[1];
  if (digit) {
    const level = questions[current].querySelector(`input[value="${digit}"]`);
    if (!level) return;
    level.click();
    focus(questions[current + 1] ?? questions[current]);
  } else if (event.key === "Backspace") {
    focus(questions[current - 1]);
  } else if (event.key === "Enter" && !event.target.closest("a, button")) {
    form.requestSubmit();
  } else {
    return;
  }
  event.preventDefault();
});

const unanswered = questions.find((each) => !each.querySelector(":checked"));
focus(unanswered ?? questions[0], { preventScroll: true });
