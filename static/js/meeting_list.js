// The meeting list: row selection, the bulk action menus and the search box.

const listCheckboxes = (list) => [...list.querySelectorAll("input[name=meeting]")];
let lastClicked = null;

function updateSelection(list) {
  const checkboxes = listCheckboxes(list);
  const selectedCount = checkboxes.filter((checkbox) => checkbox.checked).length;
  const headerCheckbox = list.querySelector("[data-select-all]");
  headerCheckbox.checked = selectedCount === checkboxes.length;
  headerCheckbox.indeterminate = selectedCount > 0 && !headerCheckbox.checked;
  const selectAll = list.elements.select_all;
  if (selectAll) {
    selectAll.checked &&= headerCheckbox.checked;
    selectAll.closest("label").hidden = !headerCheckbox.checked || checkboxes.length >= selectAll.value;
  }
  const label = list.querySelector("[data-selected-text]");
  label.textContent = selectedCount ? label.dataset.selectedText.replace("{count}", selectAll?.checked ? selectAll.value : selectedCount) : "";
}

const updateAllSelections = () => document.querySelectorAll(".meeting-list").forEach(updateSelection);

document.addEventListener("click", (event) => {
  const checkbox = event.target;
  const list = checkbox.closest(".meeting-list");
  if (!list || checkbox.type !== "checkbox") return;
  const checkboxes = listCheckboxes(list);
  let range = "selectAll" in checkbox.dataset ? checkboxes : [];
  if (checkbox.name === "meeting") {
    const [from, to] = [checkboxes.indexOf(lastClicked), checkboxes.indexOf(checkbox)].sort((a, b) => a - b);
    if (event.shiftKey && from >= 0) range = checkboxes.slice(from, to + 1);
    lastClicked = checkbox;
  }
  for (const other of range) other.checked = checkbox.checked;
  updateSelection(list);
});

document.addEventListener("toggle", ({ target }) => {
  if (target.matches(".dropdown[open]")) target.querySelector("input, select")?.focus();
}, true);

document.addEventListener("keydown", (event) => {
  const menu = event.target.closest(".dropdown[open]");
  const search = document.getElementById("q");
  const isTyping = event.target.matches("input:not([type=checkbox]), select, textarea");
  if (event.key === "Enter" && menu && event.target.matches("input") && !event.isComposing) {
    event.preventDefault();
    menu.querySelector("button").click();
  } else if (event.key === "/" && search && !isTyping && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    search.focus();
    search.select();
  }
});

// The focused "Show more" link is removed by the swap, so move the focus to the first new row.
let lastRow = null;
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (detail.target.id === "next-page") lastRow = detail.target.previousElementSibling;
});

document.addEventListener("htmx:afterSwap", ({ target }) => {
  lastRow?.nextElementSibling?.querySelector("a")?.focus({ preventScroll: true });
  lastRow = null;
  updateAllSelections();
  if (target.id === "results") {
    document.getElementById("announcer").textContent = target.querySelector("[data-announce]")?.textContent ?? "";
  }
});

for (const name of ["htmx:beforeRequest", "htmx:sendError", "htmx:responseError"]) {
  document.addEventListener(name, () => {
    document.getElementById("request-error").hidden = name === "htmx:beforeRequest";
  });
}

// Back navigation restores the checkboxes without firing events.
addEventListener("pageshow", updateAllSelections);
