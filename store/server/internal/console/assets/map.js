// The drawing of the key space: a column for each range, in key order, with its
// write rate above and its size below. Where they do not fit, neighbours share one.

import { show, showName, showSpan } from './bytes.js';
import { $, h, muted, render } from './dom.js';
import { count, number, size } from './format.js';
import { holder, hueOf } from './holder.js';

const minColumnWidth = 11;

const map = $('#map');
let groups = [];
// current is the column that Tab stops at, and pointed the one that is described.
let current = 0;
let pointed = null;

// drawMap calls open with the group of a column that is clicked.
export function drawMap(ranges, open) {
  const perColumn = Math.ceil(ranges.length / Math.max(Math.floor(map.clientWidth / minColumnWidth), 2));
  groups = [];
  for (let i = 0; i < ranges.length; i += perColumn) groups.push(groupOf(ranges.slice(i, i + perColumn)));
  current = Math.max(Math.min(current, groups.length - 1), 0);
  const most = { rate: Math.max(1, ...groups.map((g) => g.rate)), size: Math.max(1, ...groups.map((g) => g.size)) };
  map.classList.toggle('dense', groups.length > 30);
  const focused = map.contains(document.activeElement);
  render(map, groups.map((group, i) => column(group, i, most, open)));
  if (focused) map.children[current]?.focus({ preventScroll: true }); // its column may have gone
  render($('#scale'),
    h('span', {}, 'writes/s', muted(`to ${number(most.rate)}`)), h('span', {}, 'holder'), h('span', {}, 'size', muted(`to ${size(most.size)}`)));
  describe(pointed);
}

function groupOf(ranges) {
  const sum = (figure) => ranges.reduce((total, r) => total + (r[figure] ?? 0), 0);
  const held = ranges.filter((r) => r.holder);
  return {
    first: ranges[0], start: ranges[0].start, end: ranges.at(-1).end, count: ranges.length,
    held: held.length, holders: [...new Set(held.map((r) => r.holder))], rate: sum('rate'), size: sum('bytes'), keys: sum('keys'),
    estimated: ranges.some((r) => r.estimated),
  };
}

function column(group, i, most, open) {
  const { first, holders } = group;
  const alone = group.count === 1;
  const bar = (figure) => h('span', { class: figure }, group[figure] > 0 && h('span', { style: `height: ${100 * group[figure] / most[figure]}%` }));
  const kind = holders.length > 1 ? 'shared' : holders.length === 1 ? 'held' : alone && first.guarded ? 'guarded' : '';
  return h('button', {
    class: kind,
    style: `--hue: ${holders.length === 1 ? hueOf(holders[0]) : 0}; --held: ${group.held && Math.max(100 * group.held / group.count, 12)}%`,
    tabindex: i === current ? 0 : -1,
    'aria-label': h('span', {}, description(group)).textContent,
    onclick: () => open(group),
    onfocus: () => moveTo(i),
    onpointerenter: () => describe(i),
  },
  bar('rate'),
  h('span', { class: 'band' }, h('span', { class: 'label' },
    group.start ? show(group.start, 64) : 'start',
    alone && h('span', {}, first.holder ? showName(first.holder) : first.guarded ? 'guarded' : 'open'),
    h('span', {}, alone ? `epoch ${first.epoch}` : count(group.count, 'range')))),
  bar('size'));
}

function description(group) {
  const who = group.count === 1
    ? [holder(group.first), ` · epoch ${group.first.epoch}`]
    : `${count(group.count, 'range')}, ${number(group.held)} held`;
  const about = group.estimated ? '≈ ' : '';
  return [showSpan(group), ' · ', who, ` · ${about}${count(group.keys, 'key')} · ${about}${size(group.size)} · ${number(group.rate)} writes/s`];
}

function describe(i) {
  pointed = i;
  const each = groups[0]?.count;
  const hint = each > 1 ? `Each column is ${count(each, 'range')}. Choose one to zoom in.` : each && 'Choose a range to browse its keys.';
  render($('#readout'), groups[i] ? description(groups[i]) : hint);
}

function moveTo(i) {
  current = i;
  [...map.children].forEach((button, j) => { button.tabIndex = j === i ? 0 : -1; });
  describe(i);
}

map.onpointerleave = () => describe(map.contains(document.activeElement) ? current : null);
map.onkeydown = (event) => {
  const to = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: groups.length - 1 }[event.key];
  if (to === undefined || event.altKey || event.metaKey) return;
  event.preventDefault();
  map.children[to]?.focus();
};
