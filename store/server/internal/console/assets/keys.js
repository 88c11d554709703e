// The key browser. It reads this node's copy, and so works without a quorum.

import { get, pollPanel } from './api.js';
import { field, parse, percentEncode, prefixSpan, show, showLines, showSpan, unparse } from './bytes.js';
import { $, fact, h, muted, render } from './dom.js';
import { size } from './format.js';
import { pager } from './table.js';

const pageSize = 12;
// maxShown bounds the part of a value that is put in the document.
const maxShown = 64 << 10;

// place is replaced whole. Starts has the first key of each page so far, and
// chosen is the key whose value is shown, or null.
let place;
// last is the item that was read last, which is not read again until it changes.
let last;
let refresh;

export function startKeys(prefix) {
  const input = $('#prefix');
  input.value = unparse(prefix);
  input.oninput = () => open(prefixSpan(parse(input.value)));
  input.form.onsubmit = (event) => event.preventDefault();
  place = topOf(prefixSpan(prefix));
  refresh = pollPanel($('#keys'), { every: 2000, load: () => load(place), show: draw });
}

// browse brings the keys of a span into view.
export function browse(span) {
  $('#prefix').value = '';
  open(span);
  $('#keys').scrollIntoView({ block: 'nearest' });
  $('#prefix').focus({ preventScroll: true });
}

const topOf = ({ start, end }) => ({ starts: [start], end, chosen: null });
const open = (span) => go(topOf(span));

function go(changes) {
  place = { ...place, ...changes };
  refresh();
}

// scan also reads single keys: in a path, a browser would rewrite the key "..".
async function scan(start, end, options) {
  const items = await get(`v1/keys?stale=true&start=${percentEncode(start)}&end=${percentEncode(end)}&${options}`);
  return items.map((item) => ({ ...item, key: field(item, 'key'), value: field(item, 'value') }));
}

async function load({ starts, end, chosen }) {
  const items = await scan(starts.at(-1), end, `keys_only=true&limit=${pageSize + 1}`);
  if (chosen === null) return { items };
  const unchanged = last?.key === chosen && items.some((item) => item.key === chosen && item.mod_lsn === last.mod_lsn);
  const [item] = unchanged ? [last] : await scan(chosen, end, 'limit=1');
  return { items, item: item?.key === chosen ? item : undefined };
}

function draw({ items, item }) {
  const { starts, end, chosen } = place;
  const next = items[pageSize];
  const line = ({ key }) => h('li', {}, h('button', { 'aria-current': key === chosen, onclick: () => go({ chosen: key }) }, show(key)));
  render($('#key-span'), showSpan({ start: starts[0], end }));
  render($('#key-list'),
    items.length > 0 ? h('ul', {}, items.slice(0, pageSize).map(line)) : h('p', { class: 'empty' }, 'No keys here.'),
    (next || starts.length > 1) && pager(`page ${starts.length}`,
      starts.length > 1 && (() => go({ starts: starts.slice(0, -1) })),
      next && (() => go({ starts: [...starts, next.key] }))));
  if (!item) render($('#item'), h('p', { class: 'empty' }, chosen === null ? 'Choose a key to see its value.' : 'This key has been deleted.'));
  else if (item !== last) render($('#item'), details(item));
  last = item;
}

function details(item) {
  return [
    h('h3', {}, show(item.key, Infinity)),
    h('dl', {}, fact('size', size(item.value.length)), fact('version', item.version),
      fact('created at LSN', item.create_lsn), fact('changed at LSN', item.mod_lsn), fact('session', item.session)),
    h('pre', { tabindex: 0 }, item.value ? showLines(item.value.slice(0, maxShown)) : muted('empty')),
    item.value.length > maxShown && h('p', { class: 'muted' }, `Only the first ${size(maxShown)} are shown. `, h('code', {}, 'rangestore get'), ' prints it all.'),
  ];
}
