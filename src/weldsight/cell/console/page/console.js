// Entry point of the page. Each message redraws the frame; the panels update when they change.

import { renderFrame, renderProfile, renderTrends } from "./charts.js";
import { subscribeToStream } from "./connection.js";
import { renderControls } from "./controls.js";
import { formatNumber, getElement, setTextById } from "./dom.js";
import { getWorkerLabel, renderAlarm, renderFindings, renderWorkers } from "./lists.js";

const STATUS_LABELS = {
  tracking: "Tracking",
  coasting: "Coasting",
  lost: "Lost",
  stopped: "Stopped",
};
const CAUSE_MESSAGES = {
  none: "The seam is in view.",
  starting: "Waiting for the first measurement.",
  stopped: "Tracking is off.",
  "no frames": "Frames are missing or too old.",
  "no stripe": "No laser stripe is detected.",
  "no seam": "No joint is detected.",
  "unknown job": "The selected job is not in the cell's settings.",
};
// More specific than the messages above, which cover the other causes of a frame.
const SEAM_CAUSE_MESSAGES = {
  multiple_stripes: "Several laser stripes are detected.",
  ambiguous: "Several joints match.",
  out_of_tolerance: "The joint is outside the job's tolerance.",
  uncertain: "The measurement is too uncertain.",
};
const SOURCE_LABELS = { simulator: "Simulated", recording: "Recording", video: "Video" };

let renderedPanelsJson = "";

/** Show the status banner and update the document title. */
function renderStatus(status, label, cause, fault = "") {
  document.body.dataset.status = status;
  setTextById("status", label);
  setTextById("cause", cause);
  setTextById("fault", fault);
  const title = `${label} · weldsight`;
  if (document.title !== title) document.title = title;
}

/** Show all panels except the frame. With a null `state`, each value becomes a placeholder. */
function renderPanels(state, profile) {
  const { seam, figures: metrics } = state ?? {};
  const setNumber = (id, value, decimalCount) => setTextById(id, formatNumber(value, decimalCount));
  ["seam-x", "seam-y", "seam-z"].forEach((id, axis) => setNumber(id, seam?.point_mm?.[axis], 2));
  setNumber("gap", seam?.gap_mm, 2);
  setNumber("mismatch", seam?.mismatch_mm, 2);
  setNumber("sigma", seam?.sigma_mm, 3);
  setNumber("age", seam?.age_ms, 0);
  setNumber("frame-rate", metrics?.frames_per_s, metrics?.frames_per_s < 10 ? 1 : 0);
  setNumber("dropped-frames", metrics?.dropped, 0);
  setNumber("latency-median", metrics?.latency_median_ms, 1);
  setNumber("latency-p99", metrics?.latency_p99_ms, 1);
  renderAlarm(state);
  renderProfile(profile);
  renderTrends(state);
  renderWorkers(state?.parts ?? []);
  renderFindings(state);
  renderControls(state);
}

/** Show one stream message. `panelsJson` is parsed only if it has changed. */
function renderMessage(panelsJson, frame) {
  renderFrame(frame);
  if (panelsJson === renderedPanelsJson) return;
  renderedPanelsJson = panelsJson;
  const [state, profile] = JSON.parse(panelsJson);
  const faultyWorker = state.parts.find((worker) => worker.state === "fault");
  const cause = SEAM_CAUSE_MESSAGES[state.seam_cause] ?? CAUSE_MESSAGES[state.cause] ?? state.cause;
  renderStatus(
    state.status,
    STATUS_LABELS[state.status],
    state.status === "coasting" ? `The point is predicted. ${cause}` : cause,
    faultyWorker && `${getWorkerLabel(faultyWorker)}: ${faultyWorker.message || "fault"}`,
  );
  setTextById("source", SOURCE_LABELS[state.source] ?? "");
  getElement("source").hidden = !SOURCE_LABELS[state.source];
  renderPanels(state, profile);
}

/** Clear all values, and show why there is no connection. */
function renderOffline(reason) {
  renderedPanelsJson = "";
  renderStatus("offline", "No connection", reason);
  renderFrame(null);
  renderPanels(null, null);
}

renderControls(null);
subscribeToStream(renderMessage, renderOffline);
