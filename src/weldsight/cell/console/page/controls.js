// The control buttons. They show the state that the cell reports, not the last request.

import { PLACEHOLDER, createElement, getElement, setTextById } from "./dom.js";

const REQUEST_TIMEOUT_MS = 3000;
const HTTP_UNAUTHORIZED = 401;

const jointButtons = [...document.querySelectorAll("#joints button")];
let renderedJobsJson = "[]";

/** Prompt for the token and store it for this tab. Resolves to false if the user cancels. */
function promptForToken(errorMessage) {
  const dialog = getElement("token-dialog");
  const input = getElement("token");
  setTextById("token-error", errorMessage);
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      if (dialog.returnValue) sessionStorage.setItem("token", input.value.trim());
      input.value = "";
      resolve(Boolean(dialog.returnValue));
    };
  });
}

/** POST a command. If it is unauthorized, prompt for the token and retry. */
async function sendCommand(name, body = {}) {
  const token = sessionStorage.getItem("token");
  try {
    const response = await fetch(`/api/${name}`, {
      method: "POST",
      headers: {
        "Content-Type": "application/json",
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(REQUEST_TIMEOUT_MS),
    });
    if (response.status === HTTP_UNAUTHORIZED) {
      sessionStorage.removeItem("token");
      if (await promptForToken(token ? "Invalid token." : "")) await sendCommand(name, body);
    } else if (!response.ok) {
      showCommandError(`The cell rejected the command with HTTP status ${response.status}.`);
    }
  } catch {
    showCommandError("The cell did not respond. Check the status before you continue.");
  }
}

/** Open the dialog for a failed command. */
function showCommandError(message) {
  setTextById("error-message", message);
  getElement("error-dialog").showModal();
}

/** Return a button that selects `job`. */
function createJobButton({ number, name, joint }) {
  const caption = createElement("small", "", `Job ${number}: ${joint}`);
  const button = createElement("button", "", caption, name);
  button.value = number;
  button.onclick = () => {
    getElement("joint-dialog").close();
    sendCommand("job", { job: number });
  };
  return button;
}

/** List the jobs in the dialog. The buttons are rebuilt only if `jobs` has changed. */
function renderJobs(jobs, activeNumber) {
  const list = getElement("jobs");
  const jobsJson = JSON.stringify(jobs);
  if (jobsJson !== renderedJobsJson) {
    renderedJobsJson = jobsJson;
    list.replaceChildren(...jobs.map(createJobButton));
    list.hidden = !jobs.length;
    setTextById("joint-dialog-title", jobs.length ? "Job or joint" : "Joint");
  }
  for (const button of list.children) button.ariaPressed = String(+button.value === activeNumber);
}

/** Return the caption and the text of the button that shows the selected job or joint. */
function describeSelection(state) {
  if (!state) return ["Joint", PLACEHOLDER];
  if (state.job) {
    const job = state.jobs.find(({ number }) => number === state.job);
    return [`Job ${state.job}`, job ? job.name || job.joint : "unknown"];
  }
  const detectedJoint = state.joint === "auto" && state.seam.joint;
  return [detectedJoint ? `Joint: ${detectedJoint}` : "Joint", state.joint];
}

/** Update the buttons from `state`, which is null without a connection. */
export function renderControls(state) {
  getElement("start").disabled = state?.running ?? true;
  // Stop stays enabled without a connection, because its request may still succeed.
  getElement("stop").disabled = state?.running === false;
  getElement("select-joint").disabled = !state;
  const [caption, text] = describeSelection(state);
  setTextById("joint-caption", caption);
  setTextById("joint", text);
  const joint = state && !state.job ? state.joint : null;
  for (const button of jointButtons) button.ariaPressed = String(button.value === joint);
  if (state) renderJobs(state.jobs, state.job);
  getElement("lock").hidden = !sessionStorage.getItem("token");
}

for (const name of ["start", "stop", "acknowledge"]) {
  getElement(name).onclick = () => sendCommand(name);
}
for (const button of document.querySelectorAll("dialog .close")) {
  button.onclick = () => button.closest("dialog").close();
}
for (const button of jointButtons) {
  button.onclick = () => {
    getElement("joint-dialog").close();
    sendCommand("joint", { joint: button.value });
  };
}
getElement("select-joint").onclick = () => getElement("joint-dialog").showModal();
getElement("lock").onclick = () => {
  sessionStorage.removeItem("token");
  getElement("lock").hidden = true;
};
