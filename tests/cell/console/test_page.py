"""The console's page in Chromium."""

import shutil
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
from cell_helpers import wait_until
from playwright.sync_api import expect, sync_playwright
from support import requires_chromium

from weldsight.cell.console.stream import MESSAGE_INTERVAL_S, LiveStream
from weldsight.cell.ipc.messages import RobotState, TrackerOutputs
from weldsight.seam.joint_names import JOINT_CHOICES

pytestmark = requires_chromium
expect.set_options(timeout=60_000)

CHROMIUM_FLAGS = ["--disable-gpu", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
TOKEN = "a-token-for-the-tests"
PLACEHOLDER = "\N{EN DASH}"
MARKUP = "<img src=x onerror=alert(1)>"
# Logged on a loaded machine when a connection attempt times out. The page then retries.
CONNECT_TIMEOUT_ERROR = "closed before the connection is established"

FIND_STRIPE_PIXELS_JS = """canvas => {
  const { data, width } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  const pixels = [];
  for (let offset = 0; offset < data.length; offset += 4) {
    const hasStripeColor = data[offset + 2] > 200 && data[offset] < 120;
    if (hasStripeColor) pixels.push([(offset / 4) % width, Math.floor(offset / 4 / width)]);
  }
  return pixels.length ? pixels : null;
}"""
RECORD_GAP_TEXTS_JS = """() => {
  const gap = document.getElementById("gap");
  window.gapTexts = [];
  new MutationObserver(() => gapTexts.push(gap.textContent)).observe(gap, { childList: true });
}"""
FIND_OVERFLOWING_ELEMENTS_JS = """elements => elements
  .filter((element) => element.scrollWidth > element.clientWidth + 1)
  .map((element) => element.outerHTML)"""


@pytest.fixture(scope="module")
def browser_tab():
    """Yield a page, and lists that collect its log messages and its requested URLs."""
    with sync_playwright() as playwright:
        executable_path = shutil.which("chromium")
        browser = playwright.chromium.launch(executable_path=executable_path, args=CHROMIUM_FLAGS)
        page, messages, urls = browser.new_page(), [], []
        page.on("console", lambda message: messages.append(message.text))
        page.on("pageerror", lambda error: messages.append(str(error)))
        page.on("request", lambda request: urls.append(request.url))
        page.on("websocket", lambda socket: urls.append(socket.url.replace("ws", "http", 1)))
        yield page, messages, urls


@pytest.fixture
def open_console(browser_tab, make_harness):
    """Yield a function that opens the page.

    The teardown asserts that only expected errors were logged, and that no request left the origin.
    """
    page, messages, urls = browser_tab
    messages.clear()
    urls.clear()
    page.set_viewport_size({"width": 1280, "height": 800})
    allowed_errors, origin = [CONNECT_TIMEOUT_ERROR], None

    def open_page(expected_errors=(), **console_settings):
        nonlocal origin
        harness = make_harness(**console_settings).start_measuring().start_server()
        allowed_errors.extend(expected_errors)
        origin = harness.server.url
        page.goto(origin)
        expect_texts(page, status="Tracking")
        return page, harness

    yield open_page
    page.goto("about:blank")
    assert not [text for text in messages if not any(error in text for error in allowed_errors)]
    assert all(url.startswith(origin) and TOKEN not in url for url in urls)


def expect_texts(page, **texts_by_id):
    """Wait until each element has its text. An underscore in an id stands for a hyphen."""
    for element_id, text in texts_by_id.items():
        expect(page.locator(f"#{element_id.replace('_', '-')}")).to_have_text(text)


def find_stripe_pixels(page, selector):
    """Return the (N, 2) x, y of a canvas's pixels in the stripe's color, once there are any."""
    handle = page.wait_for_function(FIND_STRIPE_PIXELS_JS, arg=page.query_selector(selector))
    return np.array(handle.json_value())


def assert_page_is_cleared(page):
    expect_texts(page, status="No connection")
    assert set(page.locator(".readouts b, #trends-panel b").all_text_contents()) == {PLACEHOLDER}
    for canvas in page.locator("canvas").all():
        assert canvas.evaluate(FIND_STRIPE_PIXELS_JS) is None


def test_page_shows_measured_values_and_placeholders(open_console):
    page, harness = open_console()
    expect_texts(page, seam_x="1.25", seam_z="200.00", gap="1.50", mismatch=PLACEHOLDER)
    expect_texts(page, sigma="0.020", source="Simulated")
    expect_texts(page, dropped_frames="7", latency_median="2.0", latency_p99="2.0")
    expect_texts(page, upper_trend_title="Seam, lateral", upper_trend_value="1.25")
    assert np.ptp(find_stripe_pixels(page, "#frame")[:, 0]) > 300
    # Both axes have the same scale, so the groove's 45-degree sidewall has a slope of 1.
    x, y = find_stripe_pixels(page, "#profile").T
    is_sidewall = (y > y.min() + 8) & (x < x[y.argmax()] - 10)
    assert np.polyfit(x[is_sidewall], y[is_sidewall], 1)[0] == pytest.approx(1, abs=0.05)

    expired_state = RobotState(time.monotonic() - 1, (0,) * 6, (0, 0, 0), (3, 0, 4), None)
    harness.shared_state.robot_states.put(expired_state)
    harness.outputs = harness.outputs._replace(status="coasting", gap_mm=None)
    expect_texts(page, status="Coasting", seam_x="1.25", gap=PLACEHOLDER)
    expect_texts(page, lower_trend_title="Correction", lower_trend_value=PLACEHOLDER)

    harness.shared_state.reporters["camera"]("fault", MARKUP, missed_frames=3, delay_ms=2.5)
    harness.outputs = TrackerOutputs("lost")
    expect_texts(page, status="Lost", cause="No joint is detected.")
    expect_texts(page, seam_x=PLACEHOLDER, age=PLACEHOLDER, fault=f"camera: {MARKUP}")
    expect(page.locator("#workers li").first).to_contain_text(
        f"Fault{MARKUP}missed frames 3 · delay 2.5 ms"
    )


def test_controls_and_alarm_work_at_all_screen_sizes(open_console):
    page, harness = open_console()
    page.click("#stop")
    expect_texts(page, status="Stopped", seam_x=PLACEHOLDER)
    page.click("#select-joint")
    assert tuple(page.locator(".choices button").all_text_contents()) == JOINT_CHOICES
    page.click("button[value=outside-corner]")
    expect_texts(page, joint="outside-corner")
    page.click("#start")
    expect_texts(page, status="Tracking")
    commands = harness.shared_state.controls.commands
    assert (commands.is_running, commands.joint) == (True, "outside-corner")

    harness.publish_defect("lack_of_fusion", learned_from_simulation=True)
    expect_texts(page, alarm_cause="lack of fusion")
    expect(page.locator("#alarm-origin")).to_be_visible()
    expect(page.locator("#findings .origin")).to_have_text("learned from simulation")
    harness.publish_defect(MARKUP)
    expect_texts(page, alarm_cause=MARKUP)
    expect(page.locator("#alarm-origin")).to_be_hidden()
    page.click("#findings button")
    expect(page.locator("#finding-dialog")).to_contain_text(f"{MARKUP}rejectlength 12.4 mm")
    expect(page.locator("#finding-dialog img")).to_have_js_property("naturalWidth", 200)
    page.click("#finding-dialog .close")

    for width, height in ((1920, 1080), (1280, 800), (360, 740)):
        page.set_viewport_size({"width": width, "height": height})
        containers = page.locator("html, .banner, nav button, .readouts div")
        assert not containers.evaluate_all(FIND_OVERFLOWING_ELEMENTS_JS)
        for selector in ("#stop", "#acknowledge"):
            box = page.locator(selector).bounding_box()
            assert min(box["width"], box["height"]) >= 48
            assert box["y"] + box["height"] < height
    page.click("#acknowledge")
    expect(page.locator("#alarm")).to_be_hidden()
    assert not harness.shared_state.is_alarm_active


def test_job_is_selected_and_its_causes_are_shown(open_console):
    name = f"{MARKUP} with a name that is far too long for its button"
    page, harness = open_console(jobs={7: {"name": name, "joint": "lap"}})
    controls = harness.shared_state.controls
    page.click("#select-joint")
    page.click("#jobs button")
    harness.outputs = TrackerOutputs("lost", cause="out_of_tolerance")
    expect_texts(page, joint_caption="Job 7", joint=name)
    expect_texts(page, cause="The joint is outside the job's tolerance.")
    assert not page.locator("html, nav, nav button").evaluate_all(FIND_OVERFLOWING_ELEMENTS_JS)

    controls.set_job(8)
    expect_texts(page, joint="unknown", cause="The selected job is not in the cell's settings.")
    page.click("#select-joint")
    page.click("button[value=butt]")
    expect_texts(page, joint_caption="Joint", joint="butt")
    assert controls.commands.job_number == 0


def test_token_is_requested_once_until_locked(open_console):
    page, harness = open_console(expected_errors=["401"], token=TOKEN)
    controls = harness.shared_state.controls
    page.click("#stop")
    page.fill("#token", "not-the-token")
    page.press("#token", "Enter")
    expect_texts(page, token_error="Invalid token.")
    assert controls.commands.is_running

    page.fill("#token", TOKEN)
    page.press("#token", "Enter")
    expect_texts(page, status="Stopped")
    page.click("#start")
    expect_texts(page, status="Tracking")

    page.click("#lock")
    page.click("#stop")
    expect(page.locator("#token-dialog")).to_be_visible()
    assert controls.commands.is_running


def test_page_clears_and_recovers_when_server_stalls_or_exits(open_console, monkeypatch):
    page, harness = open_console(expected_errors=["ERR_CONNECTION"])
    stalled, resumed = threading.Event(), threading.Event()
    original_get_message = LiveStream.get_message

    def get_message_then_stall(stream, now_s):
        message = original_get_message(stream, now_s)
        stalled.set()
        resumed.wait(90)
        return message

    monkeypatch.setattr(LiveStream, "get_message", get_message_then_stall)
    try:
        assert stalled.wait(60)
        harness.outputs = harness.outputs._replace(gap_mm=2.5)
        time.sleep(1)
        assert_page_is_cleared(page)
        expect_texts(page, cause="The cell is not responding. Retrying.")
        page.evaluate(RECORD_GAP_TEXTS_JS)
    finally:
        resumed.set()
    expect_texts(page, status="Tracking", gap="2.50")
    assert "1.50" not in page.evaluate("gapTexts")  # The late message was never displayed.

    harness.server.__exit__()
    assert_page_is_cleared(page)
    page.click("#stop")
    expect(page.locator("#error-dialog")).to_contain_text("did not confirm")
    console_settings = harness.context.settings.console.model_copy(update={"port": harness.port})
    settings = harness.context.settings.model_copy(update={"console": console_settings})
    harness.context = replace(harness.context, settings=settings)
    harness.start_server()
    expect_texts(page, status="Tracking", seam_x="1.25")


def test_paused_browser_is_disconnected_and_recovers(open_console):
    page, harness = open_console()
    viewers = harness.server.viewers
    viewers.timeout_s = 0.5
    time.sleep(2 * MESSAGE_INTERVAL_S)  # The new timeout applies from the next message.
    debugger = page.context.new_cdp_session(page)
    debugger.send("Debugger.enable")
    debugger.send("Debugger.pause")
    wait_until(lambda: viewers.count == 0)

    viewers.timeout_s = 5
    harness.outputs = harness.outputs._replace(gap_mm=2.5)
    wait_until(lambda: harness.send_request("GET", "/api/state").body["seam"]["gap_mm"] == 2.5)
    debugger.send("Debugger.disable")
    expect_texts(page, status="Tracking", gap="2.50")
