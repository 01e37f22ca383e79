// Starts the machine's own Chromium or Firefox, with no way to reach anything but this machine.

import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import puppeteer from "puppeteer-core";

/** @param {string[]} names */
function findProgram(names) {
  const folders = (process.env.PATH ?? "").split(delimiter);
  const path = names.flatMap((name) => folders.map((folder) => join(folder, name))).find(existsSync);
  if (path === undefined) {
    throw new Error(`${names[0]} is not on PATH`);
  }
  return path;
}

/**
 * Opens a window. Puppeteer gives each browser a new, empty profile.
 * @param {"chromium" | "firefox"} name
 * @param {"light" | "dark"} scheme
 * @param {number} width
 */
export async function openWindow(name, scheme, width) {
  const defaultViewport = { width, height: 800 };
  if (name === "firefox") {
    const browser = await puppeteer.launch({
      browser: "firefox",
      executablePath: findProgram(["firefox-esr", "firefox"]),
      defaultViewport,
      extraPrefsFirefox: {
        "layout.css.prefers-color-scheme.content-override": scheme === "dark" ? 0 : 1,
        "network.dns.disabled": true,
      },
    });
    return { browser, page: await browser.newPage() };
  }
  const browser = await puppeteer.launch({
    executablePath: findProgram(["chromium", "chromium-browser"]),
    defaultViewport,
    args: [
      ...["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"],
      ...["--disable-component-update", "--disable-sync", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
      ...(process.getuid?.() === 0 ? ["--no-sandbox"] : []),
    ],
  });
  const page = await browser.newPage();
  await page.emulateMediaFeatures([{ name: "prefers-color-scheme", value: scheme }]);
  return { browser, page };
}
