// The meeting page: transcript navigation and the player. Without JavaScript, each link loads a page.

const $ = (selector, root = document) => root.querySelector(selector);
const [pane, turns, player, playhead, follow, dialog] = ["transcript", "turns", "player", "playhead", "follow", "dialog"].map((id) => $(`#${id}`));
const isPlainClick = (event) => !(event.ctrlKey || event.metaKey || event.shiftKey || event.altKey);
const getStartMs = (turn) => parseInt(turn.dataset.cursor);
const listTurns = () => [...turns.querySelectorAll(".turn")];
const setQuery = (query) => history.replaceState(null, "", `${location.pathname}${query && "?"}${query}`);

function formatTimestamp(seconds) {
  const pad = (number) => String(Math.floor(number)).padStart(2, "0");
  return `${seconds >= 3600 ? `${Math.floor(seconds / 3600)}:` : ""}${pad((seconds / 60) % 60)}:${pad(seconds % 60)}`;
}

// Transcript navigation

let pendingRequest = null;

// Replace the turns with those that `query` selects. Return false if the request fails or a newer one supersedes it.
async function loadTurns(query) {
  const request = (pendingRequest = {});
  const response = await fetch(`${pane.dataset.turnsUrl}?${new URLSearchParams(query)}`, { headers: { "HX-Request": "true" } }).catch(() => null);
  const html = response?.ok ? await response.text() : null;
  if (pendingRequest !== request) return false;
  pendingRequest = null;
  if (response?.headers.has("HX-Refresh")) reloadPage();
  if (!html) return false;
  htmx.swap(turns, html, { swapStyle: "innerHTML", settleDelay: 0 });
  if (!query.find) $("#find input").value = "";
  turns.scrollTop = 0;
  return true;
}

function scrollIntoPane(element) {
  const top = element.getBoundingClientRect().top - turns.getBoundingClientRect().top;
  turns.scrollBy(0, top - turns.clientHeight / 3);
}

function showTime(seconds) {
  // A meeting that has only a chat has no playhead.
  if (!playhead) return;
  playhead.value = seconds;
  playhead.ariaValueText = $("#playhead-time").value = formatTimestamp(seconds);
}

function seek(seconds) {
  showTime(seconds);
  if (player) player.currentTime = seconds;
  setFollowing(true);
}

function revealHighlight() {
  const mark = $(".highlighted mark", turns) ?? $(".highlighted", turns);
  if (mark) scrollIntoPane(mark);
}

// An evidence link gives only the turn in which its quote starts, so search that turn for the quote.
function highlightQuote(quote) {
  for (const paragraph of turns.querySelectorAll(".highlighted p")) {
    const text = paragraph.textContent;
    for (let offset = text.indexOf(quote[0]); offset >= 0; offset = text.indexOf(quote[0], offset + 1)) {
      // The quote may continue in the next turn.
      const match = text.slice(offset, offset + quote.length);
      if (!quote.startsWith(match)) continue;
      const mark = Object.assign(document.createElement("mark"), { textContent: match });
      return paragraph.replaceChildren(text.slice(0, offset), mark, text.slice(offset + match.length));
    }
  }
}

const parseSeconds = (t) => t.split(":").reduce((sum, part) => sum * 60 + Number(part), 0);

const formatQuery = (t, chat) => `t=${t}${chat ? `&chat=${encodeURIComponent(chat)}` : ""}`;

async function jumpTo(t, quote, chat) {
  if (!(await loadTurns({ t, ...(chat && { chat }) }))) return false;
  setQuery(formatQuery(t, chat));
  if (quote) highlightQuote(quote);
  seek(parseSeconds(t));
  revealHighlight();
  return true;
}

// Highlight a loaded turn without scrolling.
function highlightTurn(turn, t, chat) {
  for (const other of turns.querySelectorAll(".highlighted")) other.classList.remove("highlighted");
  for (const mark of turns.querySelectorAll("mark")) mark.replaceWith(mark.textContent);
  turn.classList.add("highlighted");
  setQuery(formatQuery(t, chat));
  seek(parseSeconds(t));
}

async function copyLink(button) {
  const turn = button.closest(".turn");
  const link = turn.matches(".highlighted:has(mark)") && location.search.startsWith("?t=") ? location.href : $(".timestamp", turn).href;
  if (!(await copyToClipboard(link, button))) prompt(turns.dataset.linkPrompt, link);
}

async function followLink(event, link) {
  const { t, chat } = Object.fromEntries(new URL(link.href).searchParams);
  if (!isPlainClick(event) || link.origin + link.pathname !== location.origin + location.pathname || !/^\d[\d:.]*$/.test(t)) return;
  event.preventDefault();
  const turn = link.closest(".turn");
  if (turn && !$(".find-status", turns)) {
    highlightTurn(turn, t, chat);
    player?.play().catch(() => {});
    return;
  }
  const quote = turn ? $("mark", turn)?.textContent : (link.dataset.quote ?? link.closest(".quoted li")?.textContent.match(/“…?(.+?)…?”$/)?.[1]);
  dialog.close();
  if (!(await jumpTo(t, quote, chat))) return;
  $(".evidence[aria-current]")?.removeAttribute("aria-current");
  link.ariaCurrent = "true";
  pane.scrollIntoView({ block: "nearest" });
  $(".highlighted .timestamp", turns)?.focus({ preventScroll: true });
}

function findText(text) {
  return text.trim() ? loadTurns({ find: text }) : jumpTo(playhead?.value ?? "0");
}

// The player

let isFollowing = true;
let isDragging = false;
let requestedSecond = null;

function setFollowing(value) {
  isFollowing = value;
  if (follow) follow.hidden = isFollowing || player.paused;
}

async function syncWithPlayer() {
  const ms = Math.round(player.currentTime * 1000);
  if (!isDragging) showTime(ms / 1000);
  const loadedTurns = listTurns();
  const startedTurns = loadedTurns.filter((candidate) => getStartMs(candidate) <= ms);
  const turn = startedTurns.findLast((candidate) => !candidate.matches(".chat"));
  const isNotLoaded = $(".find-status", turns) || (startedTurns.length ? startedTurns.length === loadedTurns.length && $(".later", turns) : $(".earlier", turns));
  const previousTurn = $(".playing", turns);
  if (isNotLoaded) {
    previousTurn?.classList.remove("playing");
    const second = Math.floor(ms / 1000);
    if (!isFollowing || pendingRequest || requestedSecond === second) return;
    requestedSecond = second;
    if (!(await loadTurns({ t: (ms / 1000).toFixed(3) }))) return;
    revealHighlight();
    for (const highlighted of turns.querySelectorAll(".highlighted")) highlighted.classList.remove("highlighted");
  } else if (turn && !player.paused) {
    previousTurn?.classList.remove("playing");
    turn.classList.add("playing");
    // A turn may be taller than the pane, so interpolate the line that is playing.
    const fraction = Math.min(1, (ms - getStartMs(turn)) / (turn.dataset.end - getStartMs(turn) || 1));
    const playingOffset = turn.offsetTop + turn.offsetHeight * fraction - turns.scrollTop;
    if (isFollowing && (playingOffset < 0 || playingOffset > turns.clientHeight * 0.75)) turns.scrollBy(0, playingOffset - turns.clientHeight / 4);
  }
}

// Reloading after an edit

let isStale = false;

// Reload the page at the current playback time or scroll offset.
function reloadPage() {
  if (turns && !$(".find-status", turns)) {
    const visibleTurns = listTurns().filter((turn) => turn.offsetTop + turn.offsetHeight > turns.scrollTop && turn.offsetTop < turns.scrollTop + turns.clientHeight);
    if (player?.played.length) setQuery(`t=${player.currentTime.toFixed(1)}`);
    else if (visibleTurns.length && !visibleTurns.some((turn) => turn.matches(".highlighted"))) setQuery(`from=${visibleTurns[0].dataset.cursor}`);
  }
  location.reload();
}

// Prefill the correction form with the text that is selected in the transcript.
let selectedText = "";
$("#correct")?.addEventListener("click", () => {
  selectedText = turns.contains(getSelection().anchorNode) ? getSelection().toString().trim() : "";
});
$("#correct")?.addEventListener("dialog-opened", () => {
  if (!selectedText) return;
  $("[name=find]", dialog).value = selectedText;
  $("[name=replace]", dialog).focus();
});

dialog.addEventListener("close", () => isStale && reloadPage());

// Defer the reload while a dialog is open, so that a finished job doesn't discard its input.
document.addEventListener("meeting-changed", (event) => {
  isStale = true;
  if (!dialog.open || dialog.contains(event.target)) reloadPage();
});

document.addEventListener("click", (event) => {
  const target = event.target.closest("a, button");
  if (target?.matches("[data-clear-find]")) {
    event.preventDefault();
    findText("").then(() => turns.focus());
  } else if (target?.matches(".copy")) copyLink(target);
  else if (target?.href && turns) followLink(event, target);
});

player?.addEventListener("error", () => ($("#unplayable").hidden = false));
if (player?.error) $("#unplayable").hidden = false;

if (turns) {
  if (pane.dataset.startMs) {
    seek(pane.dataset.startMs / 1000);
    revealHighlight();
    if (performance.getEntriesByType("navigation")[0]?.type === "navigate") pane.scrollIntoView({ block: "nearest" });
  } else if ($(".earlier", turns)) turns.scrollTop = $(".turn", turns).offsetTop;

  let distanceFromEnd = null;
  turns.addEventListener("htmx:beforeSwap", (event) => {
    distanceFromEnd = event.target.matches(".earlier") ? turns.scrollHeight - turns.scrollTop : null;
  });
  turns.addEventListener("htmx:afterSwap", () => {
    if (distanceFromEnd !== null) turns.scrollTop = turns.scrollHeight - distanceFromEnd;
    distanceFromEnd = null;
  });

  let findTimer;
  $("#find").addEventListener("input", (event) => {
    setFollowing(false);
    clearTimeout(findTimer);
    findTimer = setTimeout(findText, 250, event.target.value);
  });
  $("#find").addEventListener("submit", (event) => event.preventDefault());

  playhead?.addEventListener("input", () => {
    isDragging = true;
    showTime(playhead.value);
  });
  playhead?.addEventListener("change", async () => {
    const { value } = playhead;
    await jumpTo(value);
    if (playhead.value === value) isDragging = false;
  });
  playhead?.addEventListener("keydown", (event) => {
    const direction = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (direction) playhead.stepUp(direction * 9);
  });

  if (player) {
    player.addEventListener("timeupdate", syncWithPlayer);
    player.addEventListener("play", () => setFollowing(true));
    player.addEventListener("pause", () => setFollowing(isFollowing));
    // Manual scrolling stops following the player. A scroll event doesn't distinguish manual from programmatic scrolling.
    for (const eventName of ["wheel", "touchmove", "keydown", "pointerdown"]) {
      turns.addEventListener(eventName, () => setFollowing(false), { passive: true });
    }
    follow.addEventListener("click", () => {
      setFollowing(true);
      player.focus();
      syncWithPlayer();
    });
  }
}
