// Dropdown menus (`details.dropdown`) and dialogs (`a[data-dialog]`). Without JavaScript, a dialog's link loads a page.

function closeMenus(openMenu) {
  for (const menu of document.querySelectorAll(".dropdown[open]")) menu.open = menu === openMenu;
}

document.addEventListener("click", ({ target }) => closeMenus(target.closest("a") ? null : target.closest(".dropdown")));

document.addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  event.target.closest(".dropdown")?.querySelector("summary").focus();
  closeMenus();
});

const dialog = document.getElementById("dialog");
const findInDialog = (selector) => dialog.querySelector(selector);
let hasUnsavedText = false;
const confirmClose = () => !hasUnsavedText || confirm(dialog.dataset.discardPrompt);

function focusDialog() {
  (findInDialog("[aria-invalid]") ?? findInDialog("input:checked, input:not([type=hidden], [type=radio]), textarea") ?? findInDialog("button")).focus();
}

async function openDialog(link) {
  // Closing the dialog restores the focus, which fails if that element is in a closed menu.
  link.closest(".dropdown")?.querySelector("summary").focus();
  if (!dialog.open) dialog.replaceChildren();
  await htmx.ajax("GET", link.href, { source: dialog, target: dialog }).catch(() => {});
  if (!dialog.firstChild) return location.assign(link.href);
  hasUnsavedText = false;
  dialog.showModal();
  focusDialog();
  link.dispatchEvent(new Event("dialog-opened"));
}

if (dialog) {
  document.addEventListener("click", (event) => {
    const link = event.target.closest("[data-dialog], #dialog .pager a");
    if (link && !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey)) {
      event.preventDefault();
      openDialog(link);
    } else if (event.target.closest("#dialog [data-close]")) {
      event.preventDefault();
      if (confirmClose()) dialog.close();
    }
  });
  dialog.addEventListener("input", (event) => (hasUnsavedText ||= event.target.matches("textarea")));
  dialog.addEventListener("cancel", (event) => confirmClose() || event.preventDefault());
  dialog.addEventListener("htmx:afterSettle", () => dialog.open && focusDialog());
  dialog.addEventListener("htmx:xhr:progress", ({ detail }) => {
    if (findInDialog("progress") && detail.total) Object.assign(findInDialog("progress"), { hidden: false, value: detail.loaded / detail.total });
  });
  for (const eventName of ["htmx:sendError", "htmx:responseError"]) {
    dialog.addEventListener(eventName, () => findInDialog("[data-send-error]")?.removeAttribute("hidden"));
  }
}
