// Holders, each in one colour wherever it appears.

import { showName } from './bytes.js';
import { h, muted } from './dom.js';

const hues = [255, 175, 60, 320, 130, 20, 215, 95];
const given = new Map();

// hueOf hands colours out in turn: hashed, a few holders would often share one.
export function hueOf(name) {
  if (!given.has(name)) given.set(name, hues[given.size % hues.length]);
  return given.get(name);
}

export function holder(range) {
  if (!range.holder) return muted(range.guarded ? 'guarded' : 'open');
  return h('span', { class: 'holder', style: `--hue: ${hueOf(range.holder)}` }, showName(range.holder));
}
