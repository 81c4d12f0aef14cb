// The canvases: camera frame, joint profile and two time series.

import { formatNumber, formatTick, getElement, setTextById } from "./dom.js";
import { COLORS, Plot, computeTickStep } from "./plot.js";

const FRAME_OPACITY = 0.6; // Dims the arc, and keeps the overlay visible on glare.
const MIN_PROFILE_SPAN_MM = 5;
const ZOOM_HALF_WIDTH_MM = 15;
const MIN_TREND_SPAN_MM = 0.2;
const PROFILE_FILL_RATIO = 0.88; // Fraction of the plot that a newly fitted profile fills.
const MIN_PROFILE_FILL_RATIO = 0.75; // Below it, the viewport is fitted again.
const TIME_LABEL_ALIGNMENTS = ["left", "center", "center", "right"];

const framePlot = new Plot(getElement("frame"));
const profilePlot = new Plot(getElement("profile"));
const upperPlot = new Plot(getElement("upper-trend"));
const lowerPlot = new Plot(getElement("lower-trend"));

let viewport = null; // The profile plot's center (x, y) in mm, and its scale in px/mm.
let isZoomed = false;
let currentBitmap;

getElement("zoom").onclick = () => {
  isZoomed = !isZoomed;
  setTextById("zoom-hint", isZoomed ? "tap to zoom out" : "tap to zoom");
};

/** Show a camera frame with its overlay, or a placeholder for null. */
export function renderFrame(frame) {
  currentBitmap?.close();
  currentBitmap = frame?.bitmap;
  framePlot.render(() => drawFrame(frame));
}

/** Show the joint profile, or a placeholder for null. */
export function renderProfile(profile) {
  profilePlot.render(() => drawProfile(profile));
}

/** Show error and correction if there is a robot link, and otherwise the seam position. */
export function renderTrends(state) {
  const { trend, robot, seam } = state ?? {};
  const hasRobotLink = Boolean(robot ?? trend?.correction_mm.some((value) => value !== null));
  const computeNorm = (vector) => vector && Math.hypot(...vector);
  const [upperSeries, lowerSeries] = hasRobotLink
    ? [
        ["Error, torch to seam", trend.error_mm, computeNorm(robot?.error_mm)],
        ["Correction", trend.correction_mm, computeNorm(robot?.correction_mm)],
      ]
    : [
        ["Seam, lateral", trend?.across_mm, seam?.section_mm?.[0]],
        ["Seam, height", trend?.height_mm, seam?.section_mm?.[1]],
      ];
  const renderSeries = (id, plot, [title, values, currentValue], style) => {
    setTextById(`${id}-title`, title);
    setTextById(`${id}-value`, formatNumber(currentValue, 2));
    const options = { stepS: trend?.step_s, startsAtZero: hasRobotLink, ...style };
    plot.render(() => drawTrend(plot, values ?? [], options));
  };
  renderSeries("upper-trend", upperPlot, upperSeries, { color: COLORS.stripe, hasTimeAxis: false });
  renderSeries("lower-trend", lowerPlot, lowerSeries, { color: COLORS.accent, hasTimeAxis: true });
}

/** Draw `frame` centered at its aspect ratio, with its overlay. */
function drawFrame(frame) {
  setTextById("frame-size", frame ? `${frame.size_px.join(" × ")} px` : "");
  if (!frame) return framePlot.drawPlaceholder("No live frame");
  const [width, height] = frame.size_px;
  const scale = Math.min(framePlot.width / width, framePlot.height / height);
  const left = Math.round((framePlot.width - scale * width) / 2);
  const top = Math.round((framePlot.height - scale * height) / 2);
  const { context } = framePlot;
  context.globalAlpha = FRAME_OPACITY;
  context.drawImage(frame.bitmap, left, top, scale * width, scale * height);
  context.globalAlpha = 1;
  const toCanvasX = (x) => left + scale * (x + 0.5);
  const toCanvasY = (y) => top + scale * (y + 0.5);
  framePlot.drawOverlay(frame, toCanvasX, toCanvasY, 2);
}

/** Return [min, max] of the visible profile points and the seam point on `axis` (0: x, 1: y). */
function computeBounds({ points, seam }, axis) {
  const isVisible = (x) => !(isZoomed && seam) || Math.abs(x - seam[0]) <= ZOOM_HALF_WIDTH_MM;
  const values = points.filter((_, index) => index % 2 === axis && isVisible(points[index - axis]));
  if (seam) values.push(seam[axis]);
  return [Math.min(...values), Math.max(...values)];
}

/** Return the current viewport while `profile` fits it, so that real motion stays visible. */
function selectViewport(profile, width, height) {
  const [minX, maxX] = computeBounds(profile, 0);
  const [minY, maxY] = computeBounds(profile, 1);
  const maxScale = Math.min(
    width / Math.max(maxX - minX, MIN_PROFILE_SPAN_MM),
    height / Math.max(maxY - minY, MIN_PROFILE_SPAN_MM),
  );
  const fitsViewport =
    viewport?.scale > MIN_PROFILE_FILL_RATIO * maxScale &&
    Math.max(maxX - viewport.x, viewport.x - minX) * viewport.scale <= width / 2 &&
    Math.max(maxY - viewport.y, viewport.y - minY) * viewport.scale <= height / 2;
  if (fitsViewport) return viewport;
  return { x: (minX + maxX) / 2, y: (minY + maxY) / 2, scale: PROFILE_FILL_RATIO * maxScale };
}

/** Draw `profile` on a grid with equal scales on both axes. */
function drawProfile(profile) {
  const plot = profilePlot;
  const { rem, context } = plot;
  const left = 2.6 * rem;
  const width = plot.width - left;
  const height = plot.height - 1.4 * rem;
  if (!(profile?.points?.length && width > 0 && height > 0)) {
    return plot.drawPlaceholder("No profile");
  }
  viewport = selectViewport(profile, width, height);
  const toCanvasX = (x) => left + width / 2 + (x - viewport.x) * viewport.scale;
  const toCanvasY = (y) => height / 2 - (y - viewport.y) * viewport.scale;

  const step = computeTickStep((2.6 * rem) / viewport.scale);
  const getFirstTick = (center, length) =>
    Math.ceil((center - length / 2 / viewport.scale) / step) * step;
  for (let x = getFirstTick(viewport.x, width); toCanvasX(x) < plot.width - 0.8 * rem; x += step) {
    plot.fillRect(toCanvasX(x), 0, 1, height, COLORS.border);
    plot.drawLabel(formatTick(x), toCanvasX(x), height + 0.9 * rem);
  }
  for (let y = getFirstTick(viewport.y, height); toCanvasY(y) > 0.4 * rem; y += step) {
    plot.fillRect(left, toCanvasY(y), width, 1, COLORS.border);
    plot.drawLabel(formatTick(y), left - 0.5 * rem, toCanvasY(y), "right");
  }

  context.save();
  context.beginPath();
  context.rect(left, 0, width, height);
  context.clip();
  plot.drawOverlay(profile, toCanvasX, toCanvasY, 0.14 * rem);
  context.restore();
}

/** Draw a time series with one value for each `stepS` seconds; null values leave gaps. */
function drawTrend(plot, values, { stepS, color, startsAtZero, hasTimeAxis }) {
  const measuredValues = values.filter((value) => value !== null);
  if (!measuredValues.length) return plot.drawPlaceholder("No measurements");
  const { rem, context } = plot;
  const minValue = startsAtZero ? 0 : Math.min(...measuredValues);
  const maxValue = Math.max(...measuredValues);
  const tickStep = computeTickStep(Math.max(maxValue - minValue, MIN_TREND_SPAN_MM) / 2);
  const firstTick = Math.floor(minValue / tickStep) * tickStep;
  const stepCount = Math.max(Math.ceil((maxValue - firstTick) / tickStep), 2);
  const left = 2.6 * rem;
  const top = 0.5 * rem;
  const bottom = plot.height - (hasTimeAxis ? 1.4 : 0.5) * rem;
  const toCanvasX = (index) => left + ((plot.width - left) * index) / values.length;
  const toCanvasY = (value) =>
    bottom - ((bottom - top) * (value - firstTick)) / (stepCount * tickStep);

  for (let index = 0; index <= stepCount; index++) {
    const value = firstTick + index * tickStep;
    plot.fillRect(left, toCanvasY(value), plot.width, 1, COLORS.border);
    plot.drawLabel(formatTick(value), left - 0.5 * rem, toCanvasY(value), "right");
  }
  if (hasTimeAxis) {
    const lastIndex = TIME_LABEL_ALIGNMENTS.length - 1;
    TIME_LABEL_ALIGNMENTS.forEach((align, index) => {
      const ageS = (values.length * stepS * (lastIndex - index)) / lastIndex;
      const x = toCanvasX((values.length * index) / lastIndex);
      plot.drawLabel(ageS ? `${formatTick(-ageS)} s` : "now", x, bottom + 0.9 * rem, align);
    });
  }

  Object.assign(context, { strokeStyle: color, lineWidth: 2, lineJoin: "bevel" });
  context.beginPath();
  values.forEach((value, index) => {
    if (value === null) return;
    if (values[index - 1] == null) context.moveTo(toCanvasX(index), toCanvasY(value));
    context.lineTo(toCanvasX(index + 1), toCanvasY(value));
  });
  context.stroke();
}
