// The explorer in real browsers. `in_browsers`, in analyzer/tests/heap/explorer.rs, makes the dumps and runs this.

import assert from "node:assert/strict";
import { after, before, describe, it } from "node:test";
import { openWindow } from "./browsers.js";

// Two dumps of Exhibits.java; a dump with markup in every name, and its saved report; the saved report of five logs.
const { EXHIBITS, PLANTED, SAVED, PODS } = process.env;
const MARKUP = "<marquee id=planted>";
const WINDOWS = [
  ["chromium", "light", 1280],
  ["chromium", "dark", 390],
  ["firefox", "dark", 1280],
  ["firefox", "light", 390],
];

for (const [name, scheme, width] of WINDOWS) {
  describe(`${name}, ${scheme}, ${width} px`, () => {
    let browser, page;
    const errors = [];

    before(async () => {
      ({ browser, page } = await openWindow(name, scheme, width));
      page.on("pageerror", (error) => errors.push(error.message));
    });
    after(() => browser?.close());

    // It also waits out the page that shows progress.
    const until = (condition, ...values) => page.waitForFunction(condition, { polling: 20, timeout: 15_000 }, ...values);
    const shows = (text) => until((text) => document.readyState === "complete" && document.body.innerText.includes(text), text);
    const open = async (address) => {
      await page.goto(address);
      await until(() => document.readyState === "complete" && !document.getElementById("progress"));
    };
    const back = () => page.evaluate(() => history.back());

    it("fits every page to the window, in the window's colours", async () => {
      const views = ["report", "owners", "growth", "dominators", "histogram", "threads", "waste", "paths?id=long[]"];
      for (const view of [...views, "class?name=Exhibits", "sql?q=SELECT+*+FROM+roots"]) {
        await open(EXHIBITS + view);
        const boxes = await page.$$eval("html, .scroll", (all) => all.map((box) => box.scrollWidth - box.clientWidth));
        assert.equal(Math.max(...boxes), 0, `${view} scrolls sideways`);
      }
      const paper = await page.evaluate(() => getComputedStyle(document.body).backgroundColor);
      assert.equal(paper === "rgb(255, 255, 255)", scheme === "light");
    });

    it("shows markup in a dump as text", async () => {
      const views = ["report", "owners", "stacks", "sites", "dominators", "histogram", "search?q=marquee"];
      for (const address of [SAVED, ...views.map((view) => PLANTED + view)]) {
        await open(address);
        assert.ok(await page.evaluate((text) => document.body.textContent.includes(text), MARKUP), address);
        assert.equal(await page.$("#planted"), null, address);
      }
      await open(`${EXHIBITS}search?q=${encodeURIComponent("</title><script>")}`);
      assert.match(await page.title(), /^Search for <\/title><script>/);
      await open(`${EXHIBITS}search?q=hacked`);
      await shows("<script>document.title='hacked'</script>");
    });

    it("has a saved report's answer on the first screen, and charts that can be read", async () => {
      const bottom = (selector) => page.$eval(selector, (box) => box.getBoundingClientRect().bottom);
      for (const address of [SAVED, PODS]) {
        await open(address);
        assert.ok((await bottom(".answer")) < 800 && (await bottom(".contents")) < 800, address);
        assert.equal(await page.$eval("html", (box) => box.scrollWidth - box.clientWidth), 0);
      }
      const heights = await page.$$eval(".report > div > figure text", (all) => all.map((text) => text.getBoundingClientRect().height));
      assert.ok(heights.length > 0 && Math.min(...heights) >= 11, String(heights));
      await page.click("tbody tr:last-child a");
      await until(() => document.querySelector("details[open] :target")?.getBoundingClientRect().top < innerHeight);
    });

    it("zooms a flame graph, and Back undoes that", async () => {
      await open(`${EXHIBITS}owners`);
      assert.equal(await page.$eval(".flame", (box) => box.scrollHeight - box.clientHeight), 0);
      const label = await until(() => [...document.querySelectorAll("#frames text")].find((text) => /^.CACHE HashMap[^#]*$/.test(text.textContent)));
      await label.click();
      await shows("1,000 × byte[]");
      await back();
      await until(() => document.title.startsWith("Retained memory by owner –"));
    });

    it("works by keyboard, and Back returns to the same place", async () => {
      await open(`${EXHIBITS}report`);
      await page.keyboard.type("/Exhibits$Wasteful\n");
      await shows("Search for Exhibits$Wasteful");
      await page.focus("#classes a[href^='class']");
      await page.keyboard.press("Enter");
      await shows("Rows 1–50 of 1,000");
      await page.focus("#instances [rel=next]");
      await page.keyboard.press("Enter");
      await shows("Rows 51–100 of 1,000");
      await until(() => document.activeElement.rel === "next");

      await page.focus("#instances tbody tr:nth-child(40) a");
      const place = () => page.evaluate(() => [Math.round(scrollY), document.activeElement.textContent]);
      const [scrolled, focused] = await place();
      assert.ok(scrolled > 0);
      await page.keyboard.press("Enter");
      await shows("Referred to by 1 object");
      await back();
      await until((text) => document.activeElement.textContent === text && scrollY > 0, focused);
      assert.deepEqual(await place(), [scrolled, focused]);
    });

    it("shows a slow page's progress, and cancels it", async () => {
      const endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n";
      await page.goto(`${EXHIBITS}sql?q=${encodeURIComponent(endless)}`);
      await shows("Running the query");
      await page.click("#cancel button");
      await shows("The page was not finished");
    });

    it("has no error in its scripts", () => assert.deepEqual(errors, []));
  });
}
