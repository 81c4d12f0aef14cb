// WebSocket client of the live stream. It requests one message at a time and discards late ones.

const STALE_TIMEOUT_MS = 800;
const RESPONSE_TIMEOUT_MS = 8000; // After many failures, a browser may delay a new socket by 5 s.
const RECONNECT_DELAY_MS = 1000;
const NEWLINE_BYTE = 10;
const TIMEOUT_MESSAGE = "The cell is not responding. Retrying.";
const UNREACHABLE_MESSAGE = "The cell is unreachable. Retrying.";

const textDecoder = new TextDecoder();

/** Decode a message to [panelsJson, frame]. The panels seldom change, so they stay unparsed. */
async function decodeMessage(buffer) {
  const bytes = new Uint8Array(buffer);
  const panelsEnd = bytes.indexOf(NEWLINE_BYTE);
  const overlayEnd = bytes.indexOf(NEWLINE_BYTE, panelsEnd + 1);
  const decodeText = (start, end) => textDecoder.decode(bytes.subarray(start, end));
  const frame = JSON.parse(decodeText(panelsEnd + 1, overlayEnd));
  if (frame) frame.bitmap = await createImageBitmap(new Blob([bytes.subarray(overlayEnd + 1)]));
  return [decodeText(0, panelsEnd), frame];
}

/** Call `onMessage(panelsJson, frame)` for each timely message, else `onOffline(reason)`. */
export function subscribeToStream(onMessage, onOffline) {
  let socket = null;
  let requestTimeMs;
  let staleTimer;
  let responseTimer;
  let reconnectTimer;

  function restartResponseTimer() {
    clearTimeout(responseTimer);
    responseTimer = setTimeout(disconnect, RESPONSE_TIMEOUT_MS, TIMEOUT_MESSAGE);
  }

  function requestMessage() {
    requestTimeMs = performance.now();
    socket.send("next");
    restartResponseTimer();
  }

  async function handleMessage({ target, data }) {
    const [panelsJson, frame] = await decodeMessage(data);
    if (target !== socket) return;
    if (performance.now() - requestTimeMs < STALE_TIMEOUT_MS) {
      clearTimeout(staleTimer);
      staleTimer = setTimeout(onOffline, STALE_TIMEOUT_MS, TIMEOUT_MESSAGE);
      onMessage(panelsJson, frame);
    }
    requestMessage();
  }

  function disconnect(reason) {
    [staleTimer, responseTimer, reconnectTimer].forEach(clearTimeout);
    if (socket) {
      Object.assign(socket, { onopen: null, onmessage: null, onclose: null });
      socket.close();
    }
    socket = null;
    onOffline(reason);
    if (!document.hidden) reconnectTimer = setTimeout(connect, RECONNECT_DELAY_MS);
  }

  function connect() {
    if (socket) return;
    socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/live`);
    socket.binaryType = "arraybuffer";
    socket.onopen = requestMessage;
    socket.onmessage = handleMessage;
    socket.onclose = ({ reason }) => disconnect(reason || UNREACHABLE_MESSAGE);
    restartResponseTimer();
  }

  // A hidden tab disconnects, which frees its viewer slot and the server's time.
  document.addEventListener("visibilitychange", () => {
    if (document.hidden) disconnect("");
    else connect();
  });
  connect();
}
