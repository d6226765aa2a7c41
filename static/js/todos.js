// Keyboard support for the inline to-do editor.

document.addEventListener("htmx:load", (event) => {
  if (event.target.matches(".todo.editing")) {
    (event.target.querySelector("[aria-invalid]") ?? event.target.querySelector("[name=description]")).focus();
  }
});

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && !event.isComposing) {
    event.target.closest(".todo.editing")?.querySelector("[data-cancel][hx-get]")?.click();
  }
});
