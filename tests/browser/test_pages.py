"""The pages, beside the real operator. The test plays the scheduler and the kubelet."""

import re

import pytest
from playwright.async_api import expect

from kubeloop.envtest import Drop, Hang
from tests.support import jobs
from tests.support.cluster import Cluster
from tests.support.ui import kubeconfig_of_viewer, serving

MARKUP = '<script>alert(1)</script><a id="injected" href="x">"\'</a>'


@pytest.fixture
async def address(start_operator, cluster, proxy):
    await start_operator()
    async with serving(proxy.kubeconfig, "-n", cluster.namespace) as ui:
        yield ui.address


def names(page):
    return page.locator("#jobs tbody td:first-child")


async def test_the_overview_is_live_and_keeps_its_filters_in_the_url(page, address, cluster):
    await page.goto(address)
    await expect(page.locator("#jobs")).to_contain_text("There are no jobs yet")
    assert "token" not in page.url

    node, labelled = await cluster.node(), jobs.gpu_job("trains")
    labelled["metadata"]["labels"] = {"team": "vision"}
    await cluster.launch(labelled, node)
    await cluster.submit(jobs.gpu_job("partial"))
    await cluster.wait_pods(2, "partial")
    await cluster.bind("partial-master-0", node)
    await cluster.report("partial-worker-0", jobs.unschedulable(f"no room {MARKUP}\u202e"))
    spec = {"tfReplicaSpecs": {"Worker": jobs.role(container={"name": "tensorflow"})}}
    tf_job = {**jobs.pytorch_job("other-kind"), "kind": "TFJob", "spec": spec}
    await Cluster(cluster.client, cluster.namespace, "tfjobs").submit(tf_job)

    await expect(names(page)).to_have_count(3)
    summary = "24 nvidia.com/gpu held, 8 not training"
    await expect(page.locator("#accelerators header")).to_contain_text(summary)
    await expect(page.locator("#waiting")).to_contain_text(f"no room {MARKUP}\\u202e")
    assert await page.locator("#injected").count() == 0

    await page.keyboard.press("/")
    await page.keyboard.type("TEAM=vision")
    await expect(names(page)).to_have_text([re.compile("trains$")])
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await page.reload()
    await expect(names(page)).to_have_text([re.compile("trains$")])
    await expect(page.get_by_role("searchbox")).to_have_value("TEAM=vision")

    await page.get_by_role("searchbox").clear()
    await expect(names(page)).to_have_count(3)
    await page.locator("#state-Waiting").press("Enter")
    await expect(names(page)).to_have_text([re.compile("partial$")])
    await page.get_by_label("Kind").select_option("TFJob")
    await expect(page.locator("#jobs")).to_contain_text("No job matches")
    assert page.url.endswith("/?kind=TFJob&state=Waiting")


async def test_the_focus_stays_on_its_job_while_others_come_and_go(page, address, cluster):
    await cluster.submit(jobs.pytorch_job("m"))
    await page.goto(address)
    await page.get_by_role("link", name="/m").focus()
    for name in ("a", "z"):
        await cluster.submit(jobs.pytorch_job(name))
    await expect(names(page)).to_have_count(3)
    await cluster.call("DELETE", f"{cluster.jobs}/a")
    await expect(names(page)).to_have_count(2)

    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("m")
    await cluster.call("DELETE", f"{cluster.jobs}/m")
    await expect(page.get_by_role("heading", level=1)).to_have_text("No such job")


async def test_a_thousand_ranks_fit_a_screen_and_take_the_arrow_keys(page, address, cluster):
    shared = {"trainop/shared-service": "true"}
    await cluster.submit(jobs.pytorch_job(workers=999, annotations=shared))
    await cluster.wait_pods(1000)
    await cluster.report("j-worker-50", jobs.stuck("ImagePullBackOff", "no such image"))
    await page.goto(address)
    await page.locator("#jobs").get_by_role("link", name="/j").click()

    await expect(page.locator("#ranks header")).to_contain_text("ImagePullBackOff 1 (51)")
    await expect(page.locator("#explanation")).to_contain_text("Check the image's name and tag")
    cells = page.locator(".grid a")
    await expect(cells).to_have_count(1000)
    assert (await page.locator(".grid").bounding_box())["height"] < 500
    assert (await cells.first.bounding_box())["width"] >= 14
    sign = "cell => getComputedStyle(cell, '::before').content"
    assert await cells.nth(51).evaluate(sign) != await cells.nth(52).evaluate(sign)

    await page.locator("#ranks header a").last.focus()
    for key in ("Tab", "ArrowDown", "ArrowRight", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("#selected")).to_contain_text("ImagePullBackOff j-worker-50")
    assert page.url.endswith("?rank=51")
    await page.keyboard.press("Tab")
    await expect(page.locator("#log")).to_be_focused()


@pytest.mark.parametrize("fault", [Drop(), Hang()], ids=["refused", "silent"])
async def test_it_says_when_the_cluster_is_lost_and_recovers(page, address, cluster, proxy, fault):
    await cluster.submit(jobs.pytorch_job("before"))
    await page.goto(address)
    await expect(names(page)).to_have_count(1)

    with proxy.inject(fault, times=None):
        proxy.interrupt_watches(fault)
        await cluster.submit(jobs.pytorch_job("meanwhile"))
        await expect(page.locator("#outage")).to_contain_text("The cluster cannot be reached")
        await expect(names(page)).to_have_count(1)

    await expect(page.locator("#outage")).to_have_count(0)
    assert await names(page).count() == 2


async def test_a_log_that_the_user_may_not_read(page, start_operator, control_plane, cluster):
    await start_operator()
    await cluster.launch(jobs.pytorch_job())
    viewer = await kubeconfig_of_viewer(control_plane, cluster.namespace, "pytorchjobs", "pods")
    async with serving(viewer) as ui:
        await page.goto(ui.address)
        await page.get_by_role("link", name="/j").click()
        await expect(page.locator("#forbidden")).to_contain_text("events in the namespace")
        await expect(page.locator("#log")).to_contain_text("no permission to get pods/log")
        await expect(page.locator(".grid a")).to_have_count(3)


# The lowest contrast of any text with what is behind it, as WCAG defines that.
LOWEST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d");
  const luminance = (colour) => {
    canvas.fillStyle = colour;
    canvas.fillRect(0, 0, 1, 1);
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data]
      .map((v) => (v <= 10 ? v / 3294 : (v / 269 + 0.052) ** 2.4));
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const behind = (element) => {
    const colour = getComputedStyle(element).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(element.parentElement) : colour;
  };
  const hasText = (e) => [...e.childNodes].some((n) => n.nodeType === 3 && n.data.trim());
  return Math.min(...[...document.body.querySelectorAll("*")].filter(hasText).map((element) => {
    const pair = [getComputedStyle(element).color, behind(element)].map(luminance);
    return Math.max(...pair) / Math.min(...pair);
  }));
}"""


async def test_text_is_legible_in_light_and_dark_and_on_a_narrow_screen(page, address, cluster):
    await cluster.launch(jobs.gpu_job(restart="Never"), await cluster.node())
    await cluster.report("j-worker-0", jobs.exited(1, message=MARKUP * 20))
    await page.set_viewport_size({"width": 400, "height": 800})
    await page.goto(address)
    await expect(page.locator("#jobs")).to_contain_text("Failed")

    for url in (page.url, await page.get_by_role("link", name="/j").evaluate("a => a.href")):
        await page.goto(url)
        backgrounds = set()
        for scheme in ("light", "dark"):
            await page.emulate_media(color_scheme=scheme)
            backgrounds.add(await page.evaluate("getComputedStyle(document.body).backgroundColor"))
            assert await page.evaluate(LOWEST_CONTRAST) >= 4.5
        assert len(backgrounds) == 2
        assert await page.evaluate("document.documentElement.scrollWidth") == 400
    await expect(page.locator("#failure")).to_contain_text(MARKUP)
