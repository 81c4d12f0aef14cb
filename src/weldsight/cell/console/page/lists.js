// The list of worker processes, the list of findings and the defect alarm.

import {
  PLACEHOLDER,
  createElement,
  formatNumber,
  getElement,
  setText,
  setTextById,
} from "./dom.js";

const STATE_LABELS = {
  fault: "✕ Fault",
  waiting: "○ Waiting",
  starting: "○ Starting",
  ok: "✓ OK",
};
const WORKER_LABELS = { rsi: "Robot link (RSI)", modbus: "Modbus TCP" };
const SIMULATION_LABEL = "learned from simulation";
const NO_BREAK_SPACE = "\u00a0";

const findingItems = new Map(); // List items by finding number.

/** Return the display name of a worker process. */
export const getWorkerLabel = (worker) => WORKER_LABELS[worker.name] ?? worker.name;

/** Convert a snake_case identifier to words. */
const formatIdentifier = (name) => name.replaceAll("_", " ");

/** Format a metric without line breaks: ["delay_ms", 3] gives "delay 3 ms". */
function formatMetric([key, value]) {
  const [, name, unit] = key.match(/^(.*?)(?:_(per_s|mm|ms|s|px))?$/s);
  let text = `${formatIdentifier(name)} ${value ?? PLACEHOLDER}`;
  if (unit) text += unit === "per_s" ? "/s" : ` ${unit}`;
  return text.replaceAll(" ", NO_BREAK_SPACE);
}

/** Format an age in seconds as a relative time. */
function formatAge(ageS) {
  if (ageS < 60) return "just now";
  return ageS < 7200 ? `${Math.floor(ageS / 60)} min ago` : `${Math.floor(ageS / 3600)} h ago`;
}

/** Create an empty row for a worker's name, state, message and metrics. */
function createWorkerRow() {
  const columns = [
    createElement("b"),
    createElement("span"),
    createElement("p", "message"),
    createElement("p", "details"),
  ];
  return createElement("li", "", ...columns);
}

/** Show the health of each worker process, faults first. */
export function renderWorkers(workers) {
  const list = getElement("workers");
  while (list.children.length > workers.length) list.lastChild.remove();
  while (list.children.length < workers.length) list.append(createWorkerRow());
  const getRank = (worker) => (worker.state === "fault" ? 0 : 1);
  const sortedWorkers = workers.toSorted((a, b) => getRank(a) - getRank(b));
  sortedWorkers.forEach((worker, index) => {
    const row = list.children[index];
    if (row.dataset.state !== worker.state) row.dataset.state = worker.state;
    const metrics = Object.entries(worker.facts).map(formatMetric).join(`${NO_BREAK_SPACE}· `);
    const texts = [getWorkerLabel(worker), STATE_LABELS[worker.state], worker.message, metrics];
    texts.forEach((text, column) => setText(row.children[column], text));
  });
  const okCount = workers.filter((worker) => worker.state === "ok").length;
  const summary = workers.length ? `${okCount} of ${workers.length} OK` : PLACEHOLDER;
  setTextById("workers-summary", summary);
}

/** Show or hide the alarm, with the label of the newest finding that raised it. */
export function renderAlarm(state) {
  const finding = state?.findings.find(({ alarm }) => alarm);
  getElement("alarm").hidden = !state?.alarm;
  setTextById("alarm-cause", formatIdentifier(finding?.label ?? ""));
  getElement("alarm-origin").hidden = !finding?.learned_from_simulation;
}

/** Create the elements for a finding's label, verdict, sizes and training origin. */
function createFindingDetails(finding) {
  const verdictText = finding.verdict ?? (finding.alarm ? "alarm" : "");
  const verdict = createElement("span", "verdict", verdictText);
  verdict.dataset.verdict = verdictText;
  const sizes = Object.entries(finding.sizes_mm).map(([key, sizeMm]) => {
    const name = formatIdentifier(key.replace(/^least_/, "minimum_")); // Recordings store `least_`.
    return `${name} ${formatNumber(sizeMm, 1)}${NO_BREAK_SPACE}mm`;
  });
  const elements = [
    createElement("b", "title", formatIdentifier(finding.label)),
    verdict,
    createElement("span", "details", sizes.join(", ") || "size not measured"),
  ];
  if (finding.learned_from_simulation) {
    elements.push(createElement("span", "details origin", SIMULATION_LABEL));
  }
  return elements;
}

/** Create a finding's list item. The last child of its button holds the age. */
function createFindingItem(finding) {
  const button = createElement("button", "", ...createFindingDetails(finding));
  if (finding.close_up) {
    button.prepend(Object.assign(createElement("img"), { src: finding.close_up, alt: "" }));
  }
  button.append(createElement("span", "details"));
  button.onclick = () => showFindingDialog(finding);
  return createElement("li", "", button);
}

/** Open the dialog with a finding's close-up, score and position. */
function showFindingDialog(finding) {
  const position = finding.base_point_mm?.map((valueMm) => formatNumber(valueMm, 1)).join(", ");
  let summary = `score ${formatNumber(finding.score, 2)}`;
  if (position) summary += ` · at ${position} mm in the robot's base frame`;
  // Reuse the loaded image, because the server may have discarded it.
  const image = findingItems.get(finding.number).querySelector("img");
  getElement("finding-content").replaceChildren(
    image?.cloneNode() ?? "",
    ...createFindingDetails(finding),
    createElement("span", "details", summary),
  );
  getElement("finding-dialog").showModal();
}

/** Return the text for an empty list, which must not imply a sound weld without inspection. */
function getEmptyListMessage(state) {
  if (!state.inspection_source) return "Inspection is not configured";
  const inspector = state.parts.find((worker) => worker.name === "inspector");
  return inspector?.state === "ok" ? "None so far" : "Inspection is not running";
}

/** Update the list of findings, newest first. */
export function renderFindings(state) {
  const findings = state?.findings ?? [];
  for (const [number, item] of findingItems) {
    if (findings.some((finding) => finding.number === number)) continue;
    item.remove();
    findingItems.delete(number);
  }
  for (const finding of findings.toReversed()) {
    if (!findingItems.has(finding.number)) {
      const item = createFindingItem(finding);
      findingItems.set(finding.number, item);
      getElement("findings").prepend(item);
    }
    setText(findingItems.get(finding.number).firstChild.lastChild, formatAge(finding.age_s));
  }
  const suffix = state?.inspection_source === "simulator" ? "simulated" : "total";
  setTextById("findings-total", findings.length ? `${state.findings_total} ${suffix}` : "");
  getElement("no-findings").hidden = findings.length > 0;
  setTextById("no-findings", state ? getEmptyListMessage(state) : PLACEHOLDER);
}
