// Keeps the page up to date in place, and draws its charts.
import { draw } from "./chart.js";

const main = document.querySelector("main");
let plots = [];
let shown = null;

function drawCharts() {
  plots.forEach((plot) => plot.destroy());
  const view = main.querySelector("[data-view]");
  plots = [...main.querySelectorAll("[data-chart]")].map((each) => draw(each, JSON.parse(view.dataset.view)));
}

async function update() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
  const text = await answer.text();
  if (text === shown) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  if (page.title !== document.title) return location.reload();
  const next = document.adoptNode(page.querySelector("main"));
  // A picture that is swapped in before it has loaded would flicker.
  await Promise.allSettled([...next.querySelectorAll("img")].map((image) => image.decode()));
  main.replaceChildren(...next.childNodes);
  main.dataset.refreshMs = next.dataset.refreshMs;
  shown = text;
  drawCharts();
}

async function keepUpToDate() {
  while (Number(main.dataset.refreshMs)) {
    await new Promise((wake) => setTimeout(wake, Number(main.dataset.refreshMs)));
    if (document.hidden) continue;
    document.querySelector("#offline").hidden = await update().then(() => true, () => false);
  }
}

drawCharts();
addEventListener("resize", drawCharts);
keepUpToDate();
