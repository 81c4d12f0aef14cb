// A canvas that resizes with its parent, and the drawing primitives of the charts.

const MAX_PIXEL_RATIO = 2;
const CROSSHAIR_DIRECTIONS = [
  [1, 0],
  [-1, 0],
  [0, 1],
  [0, -1],
];

const rootStyle = getComputedStyle(document.documentElement);

/** Colors from the style sheet's custom properties. */
export const COLORS = Object.fromEntries(
  ["card", "border", "muted", "success", "warning", "stripe", "accent"].map((name) => [
    name,
    rootStyle.getPropertyValue(`--${name}`),
  ]),
);

/** Return the smallest tick step of the series 1, 2, 5, 10, 20, ... that is >= `minStep`. */
export function computeTickStep(minStep) {
  const decade = 10 ** Math.floor(Math.log10(minStep));
  return decade * [1, 2, 5, 10].find((factor) => factor * decade >= minStep * (1 - 1e-9));
}

/** A 2D canvas whose coordinates are CSS pixels. */
export class Plot {
  width = 0;
  height = 0;
  #drawContent = () => {};

  constructor(canvas) {
    this.context = canvas.getContext("2d", { alpha: false, willReadFrequently: true });
    const observer = new ResizeObserver(([entry]) => this.#resize(entry.contentRect));
    observer.observe(canvas.parentElement);
  }

  /** Clear the canvas and call `drawContent`, now and after each resize. */
  render(drawContent) {
    this.#drawContent = drawContent;
    this.fillRect(0, 0, this.width, this.height, COLORS.card);
    drawContent();
  }

  /** Fill a rectangle, rounded to whole pixels. */
  fillRect(x, y, width, height, color) {
    this.context.fillStyle = color;
    this.context.fillRect(Math.round(x), Math.round(y), Math.round(width), Math.round(height));
  }

  /** Draw `text`, vertically centered on `y`. */
  drawLabel(text, x, y, align = "center") {
    this.context.fillStyle = COLORS.muted;
    this.context.textAlign = align;
    this.context.fillText(text, x, y);
  }

  /** Draw `text` at the center of the canvas, for a plot without data. */
  drawPlaceholder(text) {
    this.drawLabel(text, this.width / 2, this.height / 2);
  }

  /** Draw the stripe and the seam point. `points` is flat: x0, y0, x1, y1, ... */
  drawOverlay({ points, seam, predicted }, toCanvasX, toCanvasY, dotSize) {
    this.context.fillStyle = COLORS.stripe;
    // Dots, because a line would cross the gaps in which no stripe was detected.
    for (let index = 0; index < points.length; index += 2) {
      const left = toCanvasX(points[index]) - dotSize / 2;
      const top = toCanvasY(points[index + 1]) - dotSize / 2;
      this.context.fillRect(left, top, dotSize, dotSize);
    }
    if (seam) this.#drawSeamMarker(toCanvasX(seam[0]), toCanvasY(seam[1]), predicted);
  }

  /** Draw a circle with crosshairs for a measured point, or a dashed one for a predicted point. */
  #drawSeamMarker(x, y, isPredicted) {
    const { context } = this;
    const radius = 0.65 * this.rem;
    context.strokeStyle = isPredicted ? COLORS.warning : COLORS.success;
    context.lineWidth = 2;
    context.setLineDash(isPredicted ? [0.52 * radius] : []);
    context.beginPath();
    context.arc(x, y, radius, 0, 2 * Math.PI);
    if (!isPredicted) {
      for (const [dx, dy] of CROSSHAIR_DIRECTIONS) {
        context.moveTo(x + 0.5 * radius * dx, y + 0.5 * radius * dy);
        context.lineTo(x + 1.8 * radius * dx, y + 1.8 * radius * dy);
      }
    }
    context.stroke();
    context.setLineDash([]);
  }

  /** Resize the canvas to its parent's content box, and redraw it. */
  #resize(contentRect) {
    const { context } = this;
    const { canvas } = context;
    const pixelRatio = Math.min(devicePixelRatio, MAX_PIXEL_RATIO);
    // With a whole number of pixels, the browser copies the canvas without resampling it.
    this.width = Math.round(contentRect.width);
    this.height = Math.round(contentRect.height);
    this.rem = parseFloat(rootStyle.fontSize);
    canvas.style.width = `${this.width}px`;
    canvas.style.height = `${this.height}px`;
    canvas.width = this.width * pixelRatio;
    canvas.height = this.height * pixelRatio;
    context.scale(pixelRatio, pixelRatio);
    context.font = `${0.85 * this.rem}px ${rootStyle.fontFamily}`;
    context.textBaseline = "middle";
    this.render(this.#drawContent);
  }
}
