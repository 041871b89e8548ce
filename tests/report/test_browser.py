import json
import shutil

import numpy as np
import pandas as pd
import pytest
from selenium import webdriver
from selenium.webdriver.common.by import By

import methylens
from methylens.cli.demo import STEPS

OFFLINE = (
    "--headless",
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--window-size=1280,900",
)


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("Chromium and its driver are not installed")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in OFFLINE:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as running:
        running.get("about:blank")
        yield running


def open_report(browser, report):
    """Open a report, and check that it asks for nothing but itself and logs nothing."""
    browser.get_log("performance")
    browser.get(report.as_uri())
    events = (json.loads(entry["message"])["message"] for entry in browser.get_log("performance"))
    requested = {
        event["params"]["request"]["url"]
        for event in events
        if event["method"] == "Network.requestWillBeSent"
        and event["params"]["documentURL"] == report.as_uri()
    }
    assert {url for url in requested if not url.startswith("data:")} == {report.as_uri()}
    assert browser.get_log("browser") == []


@pytest.mark.parametrize("step", STEPS, ids=lambda step: step.name)
def test_a_report_is_complete_offline_and_fits_the_window(browser, demo, step):
    open_report(browser, demo / step.name / "report.html")
    figures = browser.execute_script(
        "return [...document.images].map(image => [image.naturalWidth, image.width, image.alt])"
    )
    assert len(figures) == len(list((demo / step.name / "figures").iterdir())) > 0
    # Shrinking a figure shrinks its labels.
    assert all(0 < 0.75 * natural <= width and caption for natural, width, caption in figures)
    containers = browser.find_elements(By.CSS_SELECTOR, ".table")
    assert containers and all(
        container.find_elements(By.CSS_SELECTOR, "th") for container in containers
    )
    assert browser.execute_script("return document.body.scrollWidth <= window.innerWidth")


def test_20_000_rows_sort_and_search_and_names_stay_text(browser, tmp_path):
    hostile = "</script><img src=x onerror=document.title=1>"
    names = [f"cg{number:08d}" for number in range(20_000)]
    betas = pd.DataFrame(np.random.default_rng(0).random((20_000, 8)), names, list("abcdefgh"))
    sheet = pd.DataFrame({"group": [hostile, "plain"] * 4}, betas.columns)
    result = methylens.differential(
        betas, samples=sheet, group="group", contrast=(hostile, "plain")
    )
    open_report(browser, result.save(tmp_path / "out"))
    assert hostile in browser.find_element(By.TAG_NAME, "main").text
    assert browser.title.endswith("methylens")

    table = browser.find_element(By.XPATH, "//div[@class='table'][.//th[.='log_fc']]")
    status = table.find_element(By.CSS_SELECTOR, ".controls span")
    assert status.text == "1 to 15 of 20,000"

    def get_first_probe():
        return table.find_element(By.CSS_SELECTOR, "tbody td").text

    log_fold_changes = result.probes.set_index("probe")["log_fc"]
    for expected in (log_fold_changes.idxmin(), log_fold_changes.idxmax()):
        table.find_element(By.XPATH, ".//th[.='log_fc']").click()
        assert get_first_probe() == expected
    table.find_element(By.XPATH, ".//button[.='Next']").click()
    assert status.text == "16 to 30 of 20,000"
    table.find_element(By.TAG_NAME, "input").send_keys("CG00019876")
    assert (get_first_probe(), status.text) == ("cg00019876", "1 to 1 of 1")
    assert browser.get_log("browser") == []
