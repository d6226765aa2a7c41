// Imports dropped or chosen files, with progress and a report. Nothing is uploaded until the member presses Import.

const form = document.getElementById("import");
const dialog = form.closest("dialog");
const picker = form.elements.file;
const report = form.querySelector(".report");
const progress = form.querySelector(".progress");
const selection = form.querySelector(".selection");
const [maxFiles, maxBytes] = [Number(form.dataset.maxFiles), Number(form.dataset.maxBytes)];
const ignoredName = new RegExp(`^(?:${form.dataset.ignored})$`, "i");
const queue = [];
let selectedItems = [];
let upload = null;

const sumBytes = (items) => items.reduce((sum, { file }) => sum + file.size, 0);
const isWithinLimits = (items) => items.length <= maxFiles && sumBytes(items) <= maxBytes;
const groupItems = (items, getKey) => [...Map.groupBy(items, getKey).values()];

// The server joins the files of one call only within a request, so a directory is split only if it exceeds the limits:
// first by the start of the file names, then by their stems, then file by file.
const SPLIT_KEYS = [
  ({ file }) => file.name.split(/[._ -]/)[0].toLowerCase(),
  ({ file }) => file.name.split(/\.|_Recording/)[0].toLowerCase(),
  (item) => item,
];

function splitIntoBatches(items, level = 0) {
  if (isWithinLimits(items) || items.length === 1) return [items];
  const batches = [];
  for (const part of groupItems(items, SPLIT_KEYS[level]).flatMap((group) => splitIntoBatches(group, level + 1))) {
    if (batches.length && isWithinLimits([...batches.at(-1), ...part])) batches.at(-1).push(...part);
    else batches.push(part);
  }
  return batches;
}

// Zoom's `Audio Record` subdirectory is part of the call in its parent.
const getDirectoryKey = ({ root, directory }) => [root, ...directory].join("/").replace(/\/Audio Record$/, "");

function reportFailure(items, message) {
  for (const { file } of items) {
    const row = form.querySelector("template").content.cloneNode(true);
    row.querySelector("strong").textContent = file.name;
    row.querySelector(".error-message").textContent = message;
    report.append(row);
  }
}

function updateOutcomeCounts() {
  for (const badge of form.querySelectorAll("[data-count-of]")) {
    const count = report.querySelectorAll(`[data-outcome=${badge.dataset.countOf}]`).length;
    badge.textContent = badge.dataset.text.replace("{count}", count);
    badge.hidden = !count;
  }
  // List failures first.
  report.prepend(...report.querySelectorAll("[data-outcome=failed]"));
}

function showProgress(text, bytes) {
  progress.firstElementChild.value = (upload.bytesDone + bytes) / (upload.bytes || 1);
  progress.lastElementChild.textContent = text.replace("{done}", upload.done).replace("{count}", upload.count);
}

function sendBatch({ items, options }) {
  if (!isWithinLimits(items)) return reportFailure(items, form.dataset.tooLarge);
  const body = new FormData();
  for (const [name, value] of options) if (name !== "file") body.append(name, value);
  for (const { file, root, directory } of items) {
    body.append("modified", file.lastModified);
    body.append("root", root);
    body.append("directory", directory.join("/"));
    body.append("file", file, file.name);
  }
  showProgress(form.dataset.sending, 0);
  // `fetch` doesn't report upload progress.
  const request = new XMLHttpRequest();
  request.upload.onprogress = ({ loaded, total }) =>
    showProgress(loaded < total ? form.dataset.sending : form.dataset.reading, (sumBytes(items) * loaded) / total);
  request.open("POST", form.action);
  request.setRequestHeader("HX-Request", "true");
  request.send(body);
  return new Promise((resolve) => {
    request.onloadend = () => {
      if (request.status === 200 && request.responseText) report.insertAdjacentHTML("beforeend", request.responseText);
      else reportFailure(items, getErrorMessage(request));
      resolve();
    };
  });
}

function getErrorMessage(request) {
  if (request.getResponseHeader("Content-Type") === "application/json") return JSON.parse(request.responseText).error.message;
  return request.status === 413 ? form.dataset.tooLarge : form.dataset.uploadFailed;
}

function openDialog() {
  if (dialog && !dialog.open) dialog.showModal();
}

function setSelection(items) {
  selectedItems = items;
  selection.hidden = !items.length;
  selection.querySelector("span").textContent = form.dataset.selected.replace("{count}", items.length);
  // "Done" would discard the selection.
  dialog?.querySelector(".dialog-footer button").toggleAttribute("hidden", items.length > 0);
}

function selectItems(items) {
  openDialog();
  setSelection([...selectedItems, ...items]);
  selection.querySelector("button").focus();
}

async function startImport(items) {
  if (!items.length) return;
  const manifests = items.filter(({ file }) => file.name === "audinote-library.json");
  if (manifests.length && !isWithinLimits(items)) {
    reportFailure(manifests, form.dataset.exportTooLarge);
    return updateOutcomeCounts();
  }
  const directories = manifests.length ? [items] : groupItems(items, getDirectoryKey);
  const batches = directories.flatMap((siblings) => splitIntoBatches(siblings));
  const options = new FormData(form);
  queue.push(...batches.map((batch) => ({ items: batch, options })));
  const isRunning = Boolean(upload);
  upload ??= { count: 0, done: 0, bytes: 0, bytesDone: 0 };
  upload.count += items.length;
  upload.bytes += sumBytes(items);
  if (isRunning) return;
  progress.hidden = false;
  for (let batch; (batch = queue.shift()); ) {
    await sendBatch(batch);
    upload.done += batch.items.length;
    upload.bytesDone += sumBytes(batch.items);
    updateOutcomeCounts();
  }
  upload = null;
  progress.hidden = true;
  openDialog();
}

async function collectFiles(entries, directory, root = "") {
  const items = [];
  for (const entry of entries.filter(({ name }) => !ignoredName.test(name))) {
    try {
      if (entry.isFile) {
        items.push({ file: await new Promise((...callbacks) => entry.file(...callbacks)), root, directory });
        continue;
      }
      // As with `audinote import`, a single top-level directory creates no folder of its name.
      const childDirectory = directory ? [...directory, entry.name] : [];
      const reader = entry.createReader();
      for (let children; (children = await new Promise((...callbacks) => reader.readEntries(...callbacks))).length; ) {
        items.push(...(await collectFiles(children, childDirectory, directory ? root : entry.name)));
      }
    } catch (error) {
      reportFailure([{ file: entry }], error.message);
    }
  }
  return items;
}

const wrapFiles = (files) => [...files].map((file) => ({ file, root: "", directory: [] }));
const hasFiles = (event) => event.dataTransfer.types.includes("Files");

// The selection replaces the picker's own list of files.
picker.required = false;
picker.addEventListener("change", () => {
  const items = wrapFiles(picker.files);
  picker.value = "";
  selectItems(items);
});

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const items = selectedItems;
  setSelection([]);
  startImport(items);
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("[data-import]");
  if (!link) return;
  event.preventDefault();
  openDialog();
  picker.focus();
  if (link.dataset.import === "pick") picker.click();
});

// dragenter and dragleave fire for every element under the pointer, so track the nesting depth.
let depth = 0;
for (const [name, step] of [["dragenter", 1], ["dragleave", -1], ["drop", -Infinity]]) {
  document.addEventListener(name, (event) => {
    if (hasFiles(event)) document.body.classList.toggle("dragging", (depth = Math.max(depth + step, 0)) > 0);
  });
}
document.addEventListener("dragover", (event) => hasFiles(event) && event.preventDefault());
document.addEventListener("drop", async (event) => {
  if (!hasFiles(event)) return;
  event.preventDefault();
  const entries = [...event.dataTransfer.items].map((item) => item.webkitGetAsEntry());
  if (!entries.some((entry) => entry?.isDirectory)) return selectItems(wrapFiles(event.dataTransfer.files));
  selectItems(await collectFiles(entries.filter(Boolean), entries.length > 1 ? [] : null));
});

dialog?.addEventListener("close", () => {
  setSelection([]);
  if (!upload && report.querySelector("[data-outcome]:not([data-outcome=failed])")) location.reload();
});
addEventListener("beforeunload", (event) => upload && event.preventDefault());
updateOutcomeCounts();
