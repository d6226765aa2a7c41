// Progressive enhancement for every page: confirmation prompts, copy buttons and time zone detection.

document.addEventListener("submit", (event) => {
  const question = event.submitter?.dataset.confirm ?? event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// Return false if the clipboard is unavailable, as it is over plain HTTP. meeting.js also calls this.
async function copyToClipboard(text, button) {
  try {
    await navigator.clipboard.writeText(text);
  } catch {
    return false;
  }
  const status = document.getElementById("copy-status");
  button.dataset.label ??= button.textContent;
  button.textContent = status.textContent = status.dataset.copied;
  setTimeout(() => ([button.textContent, status.textContent] = [button.dataset.label, ""]), 2000);
  return true;
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  const source = button && document.querySelector(button.dataset.copy);
  if (source && !(await copyToClipboard(source.textContent.trim(), button))) getSelection().selectAllChildren(source);
});

// The first sign-in sets the member's time zone from this cookie.
if (!("signedIn" in document.body.dataset)) {
  document.cookie = `audinote_timezone=${Intl.DateTimeFormat().resolvedOptions().timeZone}; path=/account/; samesite=lax`;
}
