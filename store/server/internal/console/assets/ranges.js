// The ranges: their write rates, which of them are in view, and their table.

import { get, pollPanel, refused } from './api.js';
import { encode, parse, showSpan, spanOf } from './bytes.js';
import { $, h, muted } from './dom.js';
import { count, number, size } from './format.js';
import { holder } from './holder.js';
import { browse } from './keys.js';
import { drawMap } from './map.js';
import { Table } from './table.js';

let ranges = [];
let sampledAt = 0;
// zooms are the spans that were zoomed into, the innermost last.
const zooms = [];

// A token is told no figures of a range that reaches beyond its prefix.
const isWithheld = (r) => r.estimated && r.bytes === 0 && r.records === 0;
const figure = (r, text) => (isWithheld(r) ? muted('–') : `${r.estimated ? '≈ ' : ''}${text}`);

const table = new Table($('#ranges .table'), [
  { title: 'Range', rank: (r) => r.start, cell: (r) => h('button', { class: 'link', title: 'Browse its keys', onclick: () => browse(r) }, showSpan(r)) },
  { title: 'Holder', rank: (r) => r.holder ?? '\uffff', cell: holder },
  { title: 'Id', numeric: true, rank: (r) => Number(r.id), cell: (r) => r.id },
  { title: 'Epoch', numeric: true, rank: (r) => Number(r.epoch), cell: (r) => r.epoch },
  { title: 'Keys', numeric: true, rank: (r) => r.keys, cell: (r) => figure(r, number(r.keys)) },
  { title: 'Size', numeric: true, rank: (r) => r.bytes, cell: (r) => figure(r, size(r.bytes)) },
  { title: 'Writes/s', numeric: true, rank: (r) => r.rate ?? 0, cell: (r) => (r.rate ? number(r.rate) : muted(r.rate ?? '–')) },
]);

export function startRanges() {
  $('#range-filter').oninput = changeView;
  $('#zoom-out').onclick = zoomOut;
  $('#map').addEventListener('keydown', (event) => event.key === 'Escape' && zoomOut());
  addEventListener('resize', draw, { signal: refused });
  pollPanel($('#ranges'), { every: 1000, load: () => get('console/data/ranges'), show: update });
}

// update gives a rate to each range that the previous sample had too.
function update([{ unix_ms: now }, ...rows]) {
  const before = new Map(ranges.map((r) => [r.id, r.records]));
  const seconds = (now - sampledAt) / 1000;
  for (const r of rows) {
    const written = r.records - before.get(r.id);
    Object.assign(r, spanOf(r), { rate: written >= 0 && seconds > 0 && !isWithheld(r) ? written / seconds : null });
  }
  ranges = rows;
  sampledAt = now;
  draw();
}

function inView() {
  const { start, end } = zooms.at(-1) ?? { start: '', end: '' };
  const wanted = parse($('#range-filter').value);
  const overlaps = (r) => (!r.end || r.end > start) && (!end || r.start < end);
  return ranges.filter((r) => overlaps(r) && (r.start.includes(wanted) || encode(r.holder ?? '').includes(wanted)));
}

function draw() {
  if (ranges.length === 0) return; // none have come yet
  const shown = inView();
  const of = shown.length < ranges.length ? `${number(shown.length)} of ` : '';
  $('#range-count').textContent = of + count(ranges.length, 'range');
  $('#zoom-out').hidden = zooms.length === 0;
  drawMap(shown, (group) => (group.count === 1 ? browse(group) : zoomIn(group)));
  table.show(shown, 'No range matches.');
}

function changeView() {
  table.turnTo(0);
  draw();
}

function zoomIn(span) {
  zooms.push(span);
  changeView();
}

function zoomOut() {
  zooms.pop();
  changeView();
  $('#map [tabindex="0"]')?.focus(); // the button may have hidden itself
}
