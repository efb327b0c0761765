// Draws one species. A bucket with no measurement is null, and breaks the line.
const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const plain = (value) => (value >= 10 || value === 0 ? Math.round(value).toLocaleString("en") : value.toFixed(1));
const FONT = "14px system-ui, sans-serif";

function backdrop(plot, view, chart) {
  const { ctx, bbox } = plot;
  const x = (time) => plot.valToPos(time, "x", true);
  const y = (level) => plot.valToPos(level, "y", true);
  ctx.save();
  ctx.beginPath();
  ctx.rect(bbox.left, bbox.top, bbox.width, bbox.height);
  ctx.clip();
  for (const [spans, name] of [[chart.episodes, "episode"], [view.gaps, "gap"]]) {
    ctx.fillStyle = colour(name);
    for (const [from, to] of spans) {
      ctx.fillRect(x(from), bbox.top, Math.max(x(Math.min(to, view.now)) - x(from), 1), bbox.height);
    }
  }
  ctx.fillStyle = colour("limits");
  chart.high.forEach((high, i) => {
    if (high === null) return;
    const left = Math.floor(x(view.edges[i]));
    ctx.fillRect(left, y(high), Math.ceil(x(view.edges[i + 1])) - left, y(chart.low[i]) - y(high));
  });
  if (chart.limit) {
    ctx.strokeStyle = colour("red");
    ctx.lineWidth = 2 * devicePixelRatio;
    ctx.setLineDash([6 * devicePixelRatio, 4 * devicePixelRatio]);
    ctx.beginPath();
    ctx.moveTo(bbox.left, y(chart.limit));
    ctx.lineTo(bbox.left + bbox.width, y(chart.limit));
    ctx.stroke();
  }
  ctx.restore();
}

export function draw(element, view) {
  const chart = JSON.parse(element.dataset.chart);
  const { edges } = view;
  const format = (options) => {
    const { format: write } = new Intl.DateTimeFormat("en-GB", { timeZone: view.zone, ...options });
    return (time) => write(time * 1000);
  };
  const day = format({ day: "numeric", month: "short" });
  const hour = format({ hour: "2-digit", minute: "2-digit" });
  const hourly = edges.at(-1) - edges[0] < 2 * 86400;
  const reading = element.nextElementSibling;
  const hint = reading.textContent;
  const middles = chart.level.map((_, i) => (edges[i] + edges[i + 1]) / 2);
  const axis = { font: FONT, stroke: colour("ink"), grid: { stroke: "#0000001a", width: 1 }, ticks: { show: false } };
  const tell = ({ cursor: { idx: i } }) => {
    if (i === null || i === undefined) return void (reading.textContent = hint);
    const when = edges[i + 1] - edges[i] > 22 * 3600 ? day(edges[i]) : `${day(edges[i])} ${hour(edges[i])}`;
    const figures = () => `${plain(chart.level[i])} (${plain(chart.low[i])}–${plain(chart.high[i])}), ${chart.count[i]} counted`;
    reading.textContent = `${when}: ${chart.level[i] === null ? "not measured" : figures()}`;
  };
  const plot = new uPlot(
    {
      width: element.clientWidth,
      height: element.clientHeight,
      padding: [12, 22, 0, 0],
      tzDate: (time) => uPlot.tzDate(new Date(time * 1000), view.zone),
      legend: { show: false },
      cursor: { y: false, drag: { x: false } },
      scales: {
        x: { range: [edges[0], edges.at(-1)] },
        y: { range: [0, 1.08 * Math.max(1, chart.limit, ...chart.high)] },
      },
      axes: [
        { ...axis, size: 28, space: 64, values: (_, times) => times.map(hourly ? hour : day), ...(hourly ? {} : { incrs: [1, 2, 4, 7, 14, 30, 60].map((days) => days * 86400) }) },
        { ...axis, size: 48, space: 36 },
      ],
      series: [{}, { stroke: colour("line"), width: 2.5, points: { show: true, size: middles.length > 60 ? 3 : 6, fill: colour("line") } }],
      hooks: { drawClear: [(drawn) => backdrop(drawn, view, chart)], setCursor: [tell] },
    },
    [middles, chart.level],
    element,
  );
  plot.over.addEventListener("click", ({ clientX }) => {
    const i = plot.posToIdx(clientX - plot.over.getBoundingClientRect().left);
    location.href = `/samples?${new URLSearchParams({ since: edges[i], until: edges[i + 1], species: chart.species })}`;
  });
  return plot;
}
