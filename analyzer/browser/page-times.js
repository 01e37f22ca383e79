// `node page-times.js ADDRESS` times the pages of a running explorer, and prints a table in Markdown.
//
// It follows links from the report, as a user would, and visits a few pages of each kind for the first time.
// With VERBOSE=1 it also lists each visit.

const PAGES_OF_A_KIND = 3;
const WORKING = 202;

/**
 * A page's view and the names of its parameters. Each column to sort by makes another kind.
 * @param {URL} address
 */
function kindOf(address) {
  const names = [...address.searchParams].map(([name, value]) => (name.endsWith(".sort") ? `${name}=${value}` : name));
  return [address.pathname.split("/").at(-1), ...names].join(" ");
}

/**
 * Asks until the page is ready, as the browser does.
 * @param {URL} address
 */
async function visit(address) {
  const start = performance.now();
  let longestAnswer = 0;
  for (;;) {
    const asked = performance.now();
    const response = await fetch(address);
    const body = await response.text();
    longestAnswer = Math.max(longestAnswer, performance.now() - asked);
    if (response.status !== WORKING) {
      if (!response.ok) {
        throw new Error(`${address} gave the status ${response.status}`);
      }
      return { body, longestAnswer, ready: performance.now() - start };
    }
  }
}

const report = new URL(process.argv[2]);
const pending = [report, ...["search?q=HashMap", "strings?q=12345"].map((page) => new URL(page, report))];
const known = new Set(pending.map(String));
/** @type {Map<string, number>} */
const kinds = new Map();
/** @type {Map<string, Awaited<ReturnType<typeof visit>>[]>} */
const views = new Map();
for (const address of pending) {
  const page = await visit(address);
  const isRearranged = /\.(sort|from|filter)=/.test(address.search);
  const view = kindOf(address).split(" ")[0] + (isRearranged ? ", sorted or paged" : "");
  views.set(view, [...(views.get(view) ?? []), page]);
  if (process.env.VERBOSE) {
    console.error(page.ready.toFixed(0), page.longestAnswer.toFixed(0), address.href);
  }
  for (const [, href] of isRearranged ? [] : page.body.matchAll(/ href="([a-z][^":#]*)["#]/g)) {
    const link = new URL(href.replaceAll("&amp;", "&"), report);
    const visits = kinds.get(kindOf(link)) ?? 0;
    if (!known.has(link.href) && visits < PAGES_OF_A_KIND) {
      known.add(link.href);
      kinds.set(kindOf(link), visits + 1);
      pending.push(link);
    }
  }
}

console.log("| Page | Visits | Median until ready, ms | Longest until ready, ms | Longest answer, ms |\n|---|---|---|---|---|");
for (const [view, pages] of [...views].sort(([a], [b]) => a.localeCompare(b))) {
  const ready = pages.map((page) => page.ready).sort((a, b) => a - b);
  const times = [ready[ready.length >> 1], Math.max(...ready), Math.max(...pages.map((page) => page.longestAnswer))];
  console.log(`| ${[view, pages.length, ...times.map(Math.round)].join(" | ")} |`);
}
