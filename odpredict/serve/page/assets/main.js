// Draws the view that the address names, again whenever the address, the data or the window changes.

import { byId, fill, html } from "page/dom.js";
import { useSite } from "page/format.js";
import { showFreshness } from "page/freshness.js";
import { setUpSearch } from "page/parts/search.js";
import { nameStations } from "page/parts/stations.js";
import { address, chosen, go } from "page/place.js";
import { follow, load, report } from "page/source.js";
import * as ahead from "page/views/ahead.js";
import * as present from "page/views/now.js";
import * as station from "page/views/station.js";
import * as trust from "page/views/trust.js";

// A view has a `title`, names the documents that it `needs`, and will `draw` them.
const VIEWS = { now: present, ahead, station, trust };
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
let shown = null;
let newestTurn = 0;

function drawFrame(now, name) {
  useSite(now.site);
  byId("site-name").textContent = now.site.name;
  byId("simulated").hidden = !now.site.simulated;
  const tab = ([view, { title }]) => html("a", { href: address({ view }), "aria-current": view === name }, title);
  fill("tabs", now.issue && Object.entries(VIEWS).map(tab));
  showFreshness((shown = now));
}

async function draw() {
  const turn = ++newestTurn;
  const name = chosen("view", Object.keys(VIEWS));
  document.documentElement.dataset.theme = chosen("theme", prefersDark.matches ? ["dark", "light"] : ["light", "dark"]);
  const now = await load("now");
  if (now?.issue) nameStations(now);
  const documents = now?.issue ? await Promise.all(VIEWS[name].needs(now).map(load)) : [];
  if (!now || turn !== newestTurn) return;
  drawFrame(now, name);
  const isDrawable = now.issue && documents.every(Boolean);
  for (const view of Object.keys(VIEWS)) byId(view).hidden = view !== name || !isDrawable;
  if (isDrawable) VIEWS[name].draw(now, ...documents);
  document.body.dataset.drawn = location.hash;
}

byId("theme").onclick = () => go({ theme: document.documentElement.dataset.theme === "dark" ? "light" : "dark" });
setUpSearch(() => shown);
addEventListener("hashchange", draw);
prefersDark.addEventListener("change", draw);
setInterval(() => showFreshness(shown), 1000);
if (report) draw();
else follow(draw);
