// Followers and pipelines, and how far each is behind.

import { get, pollPanel } from './api.js';
import { showName, showSpan, spanOf } from './bytes.js';
import { $, badge, h, muted } from './dom.js';
import { count, duration, number } from './format.js';
import { Table } from './table.js';

// A lag of this many milliseconds is worth a look.
const notableLag = 5000;

function showLag(lag, noun) {
  if (lag.elsewhere) return muted('in another store');
  if (lag.needs_image) return badge('warn', 'needs an image');
  if (lag.count === 0) return badge('good', 'caught up');
  const backlog = lag.more ? `over ${number(lag.count)} ${noun}s` : count(lag.count, noun);
  return badge(lag.behind_ms < notableLag ? '' : 'warn', `${backlog}, ${duration(lag.behind_ms)}`);
}

const rankLag = (lag) => (lag.needs_image ? Infinity : lag.behind_ms);

function pipelineState({ running, completed, failure }) {
  if (failure) return badge('bad', running ? 'retrying' : 'failed');
  if (running) return badge('good', 'running');
  return completed ? badge('', 'completed') : badge('warn', 'stopped');
}

const followerColumns = [
  { title: 'Name', rank: (f) => f.name, cell: (f) => (f.name ? showName(f.name) : muted('unnamed')) },
  { title: 'Follows', cell: (f) => showSpan(spanOf(f.lag)) },
  { title: 'From', rank: (f) => f.member, cell: (f) => showName(f.member) },
  { title: 'Behind', numeric: true, rank: (f) => rankLag(f.lag), cell: (f) => showLag(f.lag, 'record') },
];

const lines = (lags, line) => lags?.map((lag) => h('div', {}, line(lag))) ?? muted('–');

const pipelineColumns = [
  {
    title: 'Name', rank: (p) => p.name,
    cell: (p) => [h('span', { title: p.description }, showName(p.name)), p.failure && h('p', { class: 'problem' }, p.failure)],
  },
  { title: 'Reads', cell: (p) => lines(p.lags, (lag) => showSpan(spanOf(lag))) },
  { title: 'State', cell: pipelineState },
  {
    title: 'Behind', numeric: true, rank: (p) => Math.max(0, ...(p.lags ?? []).map(rankLag)),
    cell: (p) => lines(p.lags, (lag) => showLag(lag, 'txn')),
  },
];

export function startLag() {
  start('followers', followerColumns, 1000, 'No follower is connected.');
  start('pipelines', pipelineColumns, 2000, 'There are no pipelines.');
}

function start(name, columns, every, empty) {
  const table = new Table($(`#${name} .table`), columns);
  pollPanel($(`#${name}`), { every, load: () => get(`console/data/${name}`), show: (rows) => table.show(rows, empty) });
}
