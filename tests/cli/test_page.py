"""The viewer, in Chromium."""

import os
from pathlib import Path

from playwright.sync_api import expect

from tests.cli.graphs import HOSTILE
from tests.cli.helpers import graphai


def named(page, selector):
    return [
        each.get_attribute("data-call").rpartition(":")[2] for each in page.locator(selector).all()
    ]


def shape(page, name):
    return page.locator("[data-shape] > text").get_by_text(name, exact=True)


def test_the_graph_is_coloured_by_outcome(viewed, graphviz):
    graphai("run", "graphs:mixed")
    page = viewed()
    states = {"slow": "succeeded", "fetch": "retried", "parse": "mixed", "alarm": "idle"}
    shapes = {name: shape(page, name).locator("..") for name in states}
    assert {name: each.get_attribute("class") for name, each in shapes.items()} == states
    fill = "shape => getComputedStyle(shape.querySelector('path')).fill"
    assert len({each.evaluate(fill) for each in shapes.values()}) == 4
    shape(page, "parse").click()
    assert "ValueError: b is unreadable" in page.inner_text("#details")
    assert page.locator(".name").all_text_contents() == ["[0] a", "[1] b", "[2] c"]


def test_the_timeline_has_a_lane_for_each_arm_and_branch_and_marks_the_critical_path(viewed):
    graphai("run", "graphs:mixed")
    page = viewed()
    lanes = ["main", "[0] fetch", "branch audit", "[0] a", "[1] b", "[2] c", "[1] slow"]
    assert page.locator(".name").all_text_contents() == lanes
    assert named(page, ".bar.critical") == ["begin", "end", "slow"]
    page.click(".bar.retried")
    assert page.locator("#details pre").all_text_contents() == [
        "TimeoutError('try 1')",
        "TimeoutError('try 2')",
        '["a", "b", "c"]',
    ]
    page.select_option("#filter", "critical")
    page.focus("#scroller")
    for _ in range(2):
        page.keyboard.press("ArrowRight")
    assert "worth the wait" in page.inner_text("#details")


def test_without_graphviz_the_nodes_are_listed(viewed, tmp_path):
    graphai("run", "graphs:flaky", code=1)
    page = viewed(env=os.environ | {"PATH": str(tmp_path)})
    assert "Graphviz" in page.inner_text("#picture")
    page.click("#picture .row:has(.failed)")
    assert page.inner_text("#details .error") == "ValueError: not yet"


def test_a_paused_run_shows_its_question(viewed, graphviz):
    graphai("run", "graphs:gate", code=3)
    page = viewed()
    assert page.inner_text("#status") == "paused"
    assert page.locator("[data-shape].waiting text").all_text_contents() == ["approve"]
    assert "Ship?" in page.inner_text("#details")


def test_a_call_that_ran_again_keeps_its_failure(viewed, graphviz):
    graphai("run", "graphs:flaky", code=1)
    Path("go").touch()
    graphai("resume", "last")
    page = viewed()
    assert named(page, ".bar.failed.superseded") == ["second"]
    assert page.locator("[data-shape].retried text").all_text_contents() == ["second"]


def test_run_data_is_only_ever_text(viewed, graphviz):
    graphai("run", "graphs:hostile", "--run-id", HOSTILE, "-i", f"given={HOSTILE}")
    page = viewed()
    assert HOSTILE in page.locator("#details pre").all_text_contents()
    page.click(".bar.retried")
    assert page.locator("#details pre").last.text_content() == HOSTILE
    assert page.locator("#details .key").last.text_content() == HOSTILE
    assert page.evaluate("window.owned") is None
    assert (page.locator("img").count(), page.locator("script").count()) == (0, 2)


def test_ten_thousand_arms_can_be_scrolled_searched_and_filtered(viewed):
    graphai("run", "graphs:wide", "-i", "count=10000", "-q")
    page = viewed()
    assert "10,002 calls in 10,001 lanes" in page.inner_text("#facts")
    page.evaluate("scroller.scrollTop = scroller.scrollHeight")
    page.locator(".lane", has_text="[9999]").locator(".bar").click()
    assert "square 99980001" in page.inner_text("#details")
    assert page.locator("*").count() < 1000
    page.fill("#search", "square 1522756")
    expect(page.locator(".name")).to_have_text(["[1234] square"])
    page.fill("#search", "")
    page.select_option("#filter", "failed")
    page.click(".bar")
    assert page.inner_text("#details .error") == "ValueError: unlucky"


def test_zooming_into_a_long_lane_reaches_each_call(viewed):
    graphai("run", "graphs:long", "-i", "left=2000", "-q")
    page = viewed()
    assert page.locator(".bar").count() < 400
    page.click("#next")
    for _ in range(16):
        page.click("#zoom-in")
    for _ in range(3):
        page.click("#next")
    assert page.get_attribute(".bar.chosen", "data-call") == "3:count"
    assert page.locator(".bar").count() < 50


def test_a_call_that_never_ended_is_marked_in_every_pane(viewed, graphviz):
    graphai("run", "graphs:cut_short", code=1)
    page = viewed()
    assert page.locator("[data-shape].unfinished text").all_text_contents() == ["digest"]
    assert page.locator(".lane", has_text="[0] load").locator(".due").inner_text() == "○ digest"
    assert "1 unfinished call" in page.text_content("#details")
