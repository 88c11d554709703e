// The header, the banner and the members.

import { Unanswered } from './api.js';
import { field, show, showName } from './bytes.js';
import { $, badge, fact, h, muted, render } from './dom.js';
import { count } from './format.js';

let lastHeard;

export function showCluster(cluster) {
  lastHeard = new Date();
  const self = cluster.members.find((m) => m.id === cluster.self);
  announce(diagnose(cluster), self?.name);
  $('main').classList.remove('outdated');
  render($('#facts'),
    fact('store', cluster.store_id.slice(0, 8) || 'none yet'), fact('LSN', cluster.lsn), fact('term', cluster.term),
    cluster.viewer.has_token && fact('token', rights(cluster.viewer)));
  render($('#members'), cluster.members.map((m) => member(m, m === self)));
}

// showSilence says that nothing on the page is current.
export function showSilence(error) {
  const since = lastHeard ? ` What is shown is from ${lastHeard.toLocaleTimeString()}.` : '';
  announce(error instanceof Unanswered
    ? { tone: 'bad', state: 'node unreachable', detail: `${error.message} The cluster may be well: try another member's console.${since}` }
    : { tone: 'bad', state: 'node unavailable', detail: `${error.message}.${since}` });
  $('main').classList.add('outdated');
}

// diagnose believes a read that a quorum confirmed over anything that members say.
function diagnose({ unready, members, leader, store_id: storeID, best_survivor: survivor }) {
  if (!unready) return { tone: 'good', state: 'live' };
  if (!storeID) return { tone: 'warn', state: 'forming', detail: 'This node has not joined a cluster yet.' };
  const voters = members.filter((m) => m.role !== 'learner');
  const reached = voters.filter((m) => m.log_index > 0).length;
  const stale = 'Ranges and keys are this node\'s last copy.';
  if (2 * reached <= voters.length) {
    const detail = `This node reaches ${reached} of ${count(voters.length, 'voter')}, so it can neither write nor confirm a read. ${stale}`;
    return { tone: 'bad', state: 'quorum lost', detail: [detail, survivor ? [' The most complete log that it reaches is on ', showName(survivor), '.'] : null] };
  }
  if (!leader) return { tone: 'warn', state: 'no leader', detail: `A majority answers, and has yet to elect one. ${stale}` };
  return { tone: 'warn', state: 'not ready', detail: `${unready}. ${stale}` };
}

function announce({ tone, state, detail }, node) {
  document.title = [detail && state, node, 'rangestore'].filter(Boolean).join(' · ');
  $('#state').className = `badge ${tone}`;
  $('#state').textContent = state;
  $('#banner').className = tone;
  render($('#banner'), detail && h('p', {}, h('strong', {}, state[0].toUpperCase(), state.slice(1), '. '), detail));
}

function rights(viewer) {
  const prefix = field(viewer, 'prefix');
  return [viewer.name || 'the secret\'s', `: ${viewer.right}`, prefix ? [' on ', show(prefix)] : null];
}

function member(m, isSelf) {
  const answered = m.healthy || m.log_index > 0;
  return h('article', { class: `card member ${m.healthy ? 'healthy' : 'unhealthy'}` },
    h('div', { class: 'heading' },
      h('h2', { title: m.id }, showName(m.name)), badge(m.role === 'leader' ? 'accent' : '', m.role), isSelf && muted('this node')),
    h('dl', {}, fact('client', m.client_addr), fact('peer', m.peer_addr), answered && fact('LSN', m.lsn)),
    !m.healthy && h('p', { class: 'problem' }, m.problem));
}
