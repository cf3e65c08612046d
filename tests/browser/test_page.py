"""The page, in Chromium."""

import os
import pwd
import re
import shutil

import pytest
from conftest import bare, prefix  # noqa: F401
from harness import IDLE
from playwright.sync_api import expect, sync_playwright
from scripted_devices import describe
from serving import DEVICES, MEASURED, Web, start_lab

ME = pwd.getpwuid(os.geteuid()).pw_name
MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 740}

expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    program = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert program, "install chromium, or name it in CHROMIUM"
    with sync_playwright() as playwright:
        # Its sandbox does not start as root.
        yield playwright.chromium.launch(
            executable_path=program,
            chromium_sandbox=os.geteuid() != 0,
            args=["--disable-gpu", "--disable-quic"],
        )


@pytest.fixture
def lab(bare):  # noqa: F811
    return start_lab(bare)


@pytest.fixture
def web(lab):
    with Web(lab) as server:
        yield server


@pytest.fixture
def page(browser, web):
    """Fails its test on an exception, a dialog, a breach of the security policy or an outside request."""
    page, faults = browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on(
        "console",
        lambda line: re.search("Content Security|Trusted|404", line.text) and faults.append(line.text),
    )
    page.on("request", lambda request: request.url.startswith(web.url) or faults.append(request.url))
    page.goto(web.url)
    expect(page.get_by_role("status")).to_have_text("Live")
    yield page
    page.close()
    assert faults == []


def tile(page, name):
    return page.locator(f'.tile[data-device="{name}"]')


def lane(page, name):
    return page.locator(f'.lane[data-device="{name}"]')


def start(lab, *flags):
    job = lab.submit(IDLE, *flags)
    lab.await_state(job, "running")
    return job


def test_an_empty_machine(page):
    expect(page.locator(".tile .state")).to_have_text(["free"] * 3)
    expect(page.get_by_role("region", name="Waiting")).to_contain_text("Nothing is waiting")
    expect(page.get_by_role("region", name="Who held what")).to_contain_text("No job has held a device")
    expect(page.get_by_role("rowheader")).to_have_text(["root", "vision", "speech", "prod", "dev"])
    for reading in ("75%", "20 / 80 GiB", "61 °C", "250 W"):
        expect(tile(page, "gpu0")).to_contain_text(reading)
    expect(tile(page, "gpu2")).not_to_contain_text(re.compile("%|GiB|°"))


def test_it_follows_jobs_without_a_reload(lab, page):
    holder = start(lab, "-q", "vision", "--device", "gpu0,gpu1", "--name", "train")
    waiter = lab.submit("true", "-q", "prod", "-g", 3)
    expect(tile(page, "gpu1")).to_contain_text(re.compile(f"busy.*{ME}.*train.*job {holder}"))
    expect(page.locator(f'[data-job="{waiter}"] .reason')).to_have_text(lab.show(waiter)["reason"])
    vision = page.locator('[data-queue="root.vision"]')
    expect(vision.get_by_role("img").first).to_have_accessible_name("GPU: 2 in use, 1 guaranteed, at most 3")
    within, borrowed = (
        vision.locator(part).first.bounding_box()["width"] for part in (".within", ".borrowed")
    )
    assert within > 0 and borrowed == pytest.approx(within, abs=1)

    lab.allot("cancel", holder)
    expect(lane(page, "gpu0").locator(".run")).to_have_count(2)
    expect(lane(page, "gpu0").locator(".run").first).to_have_attribute(
        "title", re.compile("train.*cancelled")
    )
    expect(lane(page, "gpu2").locator(".run")).to_have_count(1)
    expect(page.locator(".tile .state")).to_have_text(["free"] * 3)


def test_shares_bookings_and_outsiders(lab, page):
    outsider = lab.spawn("sleep", 600)
    describe(
        lab, [DEVICES[0], DEVICES[1], DEVICES[2] | {"processes": [{"pid": outsider.pid, "memory": 4096}]}]
    )
    expect(tile(page, "gpu2")).to_contain_text(re.compile(f"occupied.*sleep.*pid {outsider.pid}"))

    for name in ("left", "right"):
        start(lab, "-q", "vision", "-g", 0.5, "--name", name)
    shared = page.locator(".tile", has_text="left")
    expect(shared).to_contain_text(re.compile("shared.*0.5left.*0.5right"))
    expect(page.locator(".run.partial")).to_have_count(2)
    upper, lower = (block.bounding_box() for block in page.locator(".run.partial").all())
    assert upper["y"] + upper["height"] <= lower["y"] + 1

    lab.allot("hold", "-q", "prod", "-g", 1, "-t", "1h", "--at", "+30m")
    expect(page.locator(".tile .booking")).to_contain_text(f"Booked by {ME}")
    expect(page.locator(".run.booked")).to_have_count(1)


def test_users_text_stays_text(lab, page):
    describe(lab, [*DEVICES[:2], {"id": "<b>x</b>", "attributes": {"model": MARKUP}, "fault": MARKUP}])
    start(lab, "-q", "vision", "--device", "gpu0", "--name", MARKUP)
    lab.allot("submit", "-q", "dev", "--device", "gpu0", "--", "echo", f'">{MARKUP}')
    expect(tile(page, "gpu0")).to_contain_text(MARKUP)
    expect(tile(page, "<b>x</b>").locator(".trouble")).to_contain_text(MARKUP)
    expect(page.locator("#waiting")).to_contain_text(f'echo ">{MARKUP}')
    expect(lane(page, "gpu0").locator(".run")).to_have_attribute("title", re.compile(re.escape(MARKUP)))
    expect(page.locator("main img")).to_have_count(0)


def test_it_says_when_the_daemon_or_the_server_is_down(lab, web, page):
    lab.kill()
    expect(page.get_by_role("alert")).to_contain_text("The daemon is down")
    expect(page.get_by_role("status")).to_have_text("Not live")
    lab.start()
    expect(page.get_by_role("status")).to_have_text("Live")
    expect(page.get_by_role("alert")).to_be_empty()
    web.stop()
    expect(page.get_by_role("alert")).to_contain_text("allot web cannot be reached")


def test_a_long_queue_is_cut_and_counted(lab, page):
    start(lab, "-q", "vision", "-g", 3)
    lab.run("sh", "-c", "for i in $(seq 57); do allot submit -q dev -g 1 -- true; done")
    expect(page.locator("#waiting")).to_contain_text("And 7 more")
    expect(page.locator("#waiting li")).to_have_count(50)


def test_the_span_is_chosen_by_keyboard(page):
    page.keyboard.press("Tab")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("radio", name="Day")).to_be_checked()
    expect(page.locator("#timeline")).to_contain_text("in the last 1d")


def test_many_devices_are_cells_that_stay_open(lab, page):
    describe(lab, [{"id": f"gpu{i}"} | MEASURED for i in range(256)])
    expect(page.locator(".cell")).to_have_count(256)
    expect(tile(page, "gpu200")).to_be_hidden()
    page.locator("summary", has_text="gpu200").click()
    start(lab, "-q", "vision", "--device", "gpu200", "--name", "train")
    expect(tile(page, "gpu200").get_by_text("train")).to_be_visible()


def test_it_fits_a_phone_in_the_dark(lab, page):
    start(lab, "-q", "vision", "-g", 3, "--name", "n" * 128)
    lab.submit("true", "-q", "dev", "-g", 1, "--name", "w" * 128)
    page.set_viewport_size(PHONE)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("#waiting li")).to_have_count(1)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    expect(page.locator("body")).to_have_css("background-color", "rgb(15, 18, 24)")
