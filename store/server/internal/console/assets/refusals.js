// Writes that the store refused because their owner had been replaced.

import { showSpan, spanOf } from './bytes.js';
import { $, h, muted } from './dom.js';
import { duration, number } from './format.js';
import { holder } from './holder.js';
import { Table } from './table.js';

const table = new Table($('#refusals .table'), [
  { title: 'Last refused', cell: (r) => `${duration(r.age_ms)} ago` },
  { title: 'Range', cell: (r) => (r.range ? showSpan(spanOf(r.range)) : muted('unknown')) },
  { title: 'Fence carried', cell: (r) => h('code', {}, r.fence.fence) },
  { title: 'Holder by then', cell: (r) => r.range && holder(r.range) },
  { title: 'Epoch carried', numeric: true, cell: (r) => r.fence.epoch },
  { title: 'Epoch by then', numeric: true, cell: (r) => r.range?.epoch },
  { title: 'Times', numeric: true, cell: (r) => number(r.count) },
]);

export function showRefusals({ refusals, viewer }) {
  table.show(refusals ?? [], viewer.right === 'admin' ? 'None since this node started.' : 'Only an admin\'s token may see these.');
}
