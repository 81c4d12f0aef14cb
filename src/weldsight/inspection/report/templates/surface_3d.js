// An orthographic 3D view of each surface map, drawn with the painter's algorithm.
const INITIAL_YAW_RAD = -0.35;
const INITIAL_TILT_RAD = 1.05;
const MAX_TILT_RAD = 1.5;
const DRAG_PX_PER_RAD = 150;

/** Return a centered quad, colored from the height map, for each cell with four known heights. */
function buildQuads(canvas, heights) {
  const context = canvas.getContext("2d");
  const rowCount = heights.length;
  const columnCount = heights[0].length;
  const heightMap = canvas.closest(".surface").querySelector("[alt='Height map']");
  context.drawImage(heightMap, 0, 0, columnCount, rowCount);
  const rgba = context.getImageData(0, 0, columnCount, rowCount).data;
  const sortedHeights = heights.flat().filter(z => z !== null).sort((a, b) => a - b);
  const medianHeight = sortedHeights[sortedHeights.length >> 1];
  const quads = [];
  for (let y = 0; y < rowCount - 1; y++) {
    for (let x = 0; x < columnCount - 1; x++) {
      const corners = [[x, y], [x + 1, y], [x + 1, y + 1], [x, y + 1]];
      if (corners.some(([i, j]) => heights[j][i] === null)) continue;
      const offset = 4 * (y * columnCount + x);
      quads.push({
        vertices: corners.map(([i, j]) => [i - columnCount / 2, j - rowCount / 2, heights[j][i] - medianHeight]),
        color: `rgb(${rgba.slice(offset, offset + 3)})`,
      });
    }
  }
  return quads;
}

/** Draw the quads from back to front. `scale` is in pixels per cell; angles are in radians. */
function drawQuads(canvas, quads, scale, yaw, tilt) {
  const context = canvas.getContext("2d");
  const cosYaw = Math.cos(yaw);
  const sinYaw = Math.sin(yaw);
  const getRotatedY = ([x, y]) => x * sinYaw + y * cosYaw;
  context.resetTransform();
  context.clearRect(0, 0, canvas.width, canvas.height);
  context.translate(canvas.width / 2, canvas.height / 2);
  quads.sort((a, b) => getRotatedY(a.vertices[0]) - getRotatedY(b.vertices[0]));
  for (const { vertices, color } of quads) {
    context.beginPath();
    for (const [x, y, z] of vertices) {
      const screenY = getRotatedY([x, y]) * Math.cos(tilt) - z * Math.sin(tilt);
      context.lineTo(scale * (x * cosYaw - y * sinYaw), scale * screenY);
    }
    context.closePath();
    context.fillStyle = context.strokeStyle = color;
    context.fill();
    context.stroke();
  }
}

/** Draw the canvas's surface, and rotate it on drag. */
function initializeView(canvas) {
  const heights = JSON.parse(canvas.dataset.heights);
  const quads = buildQuads(canvas, heights);
  const scale = 0.75 * canvas.width / Math.hypot(heights.length, heights[0].length);
  let yaw = INITIAL_YAW_RAD;
  let tilt = INITIAL_TILT_RAD;
  canvas.onpointermove = event => {
    if (!event.buttons) return;
    yaw -= event.movementX / DRAG_PX_PER_RAD;
    tilt = Math.min(Math.max(tilt - event.movementY / DRAG_PX_PER_RAD, 0), MAX_TILT_RAD);
    drawQuads(canvas, quads, scale, yaw, tilt);
  };
  canvas.parentElement.hidden = !quads.length;
  drawQuads(canvas, quads, scale, yaw, tilt);
}

addEventListener("load", () => document.querySelectorAll(".surface canvas").forEach(initializeView));
