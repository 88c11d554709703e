// Keys and values. They are held as strings of one character a byte, which
// compare as the store's keys do, and are turned into text only to be shown.

import { h, muted } from './dom.js';

const reserved = '\xff\xff';
const named = { '\n': '\\n', '\r': '\\r', '\t': '\\t' };
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

// utf8 matches a run of well-formed characters.
const utf8 = new RegExp(`((?:${[
  '[\\0-\\x7f]', '[\\xc2-\\xdf]T', '\\xe0[\\xa0-\\xbf]T', '[\\xe1-\\xec\\xee\\xef]TT', '\\xed[\\x80-\\x9f]T',
  '\\xf0[\\x90-\\xbf]TT', '[\\xf1-\\xf3]TTT', '\\xf4[\\x80-\\x8f]TT',
].join('|').replaceAll('T', '[\\x80-\\xbf]')})+)`);

// Characters that cannot be seen, or that reorder their neighbours.
const unseen = /([\p{C}\p{Zl}\p{Zp}]+)/u;
const unseenInLines = /((?:(?![\n\t])[\p{C}\p{Zl}\p{Zp}])+)/u;

export function encode(text) {
  if (!/[^\0-\x7f]/.test(text)) return text;
  return Array.from(new TextEncoder().encode(text), (byte) => String.fromCharCode(byte)).join('');
}

// field reads the bytes that the JSON form holds as name, or as name_base64.
export function field(form, name) {
  const base64 = form[`${name}_base64`];
  return base64 ? atob(base64) : encode(form[name] ?? '');
}

export const spanOf = (form) => ({ start: field(form, 'start'), end: field(form, 'end') });

export function prefixSpan(prefix) {
  const stem = prefix.replace(/\xff+$/, '');
  return { start: prefix, end: stem && stem.slice(0, -1) + String.fromCharCode(stem.charCodeAt(stem.length - 1) + 1) };
}

const hex = (byte) => byte.charCodeAt(0).toString(16).padStart(2, '0');
const escaped = (bytes) => bytes.replace(/[^]/g, (byte) => named[byte] ?? `\\x${hex(byte)}`);

export const percentEncode = (bytes) => bytes.replace(/[^a-z0-9]/gi, (byte) => `%${hex(byte)}`);

// parse reads typed text, in which the escapes that show makes stand for their bytes.
export function parse(text) {
  return encode(text).replace(/\\(?:x([0-9a-fA-F]{2})|[nrt\\])/g, (escape, digits) =>
    digits ? String.fromCharCode(parseInt(digits, 16)) : Object.keys(named).find((byte) => named[byte] === escape) ?? '\\');
}

// unparse is the inverse of parse.
export const unparse = (bytes) => pieces(bytes.replaceAll('\\', '\\\\'), unseen, escaped).flat().join('');

// pieces cuts bytes into text, and what mark makes of the bytes that are none.
function pieces(bytes, hidden, mark) {
  return bytes.split(utf8).flatMap((run, i) => {
    if (i % 2 === 0) return run ? mark(run) : [];
    const text = decoder.decode(Uint8Array.from(run, (byte) => byte.charCodeAt(0)));
    return text.split(hidden).map((piece, j) => (j % 2 === 0 ? piece : mark(encode(piece))));
  });
}

// The colour tells an escape from a key that really holds a backslash.
const marked = (bytes) => h('span', { class: 'escape' }, escaped(bytes));

// show returns up to limit bytes on one line.
export function show(bytes, limit = 256) {
  return h('span', { class: 'bytes' }, pieces(bytes.slice(0, limit), unseen, marked), bytes.length > limit && muted('…'));
}

export const showLines = (bytes) => pieces(bytes, unseenInLines, marked);

// showName is for text that a user chose, such as the name of a session.
export const showName = (text) => h('span', { class: 'name' }, pieces(encode(text), unseen, marked));

export function showSpan({ start, end }) {
  if (start >= reserved) return muted('state of groups or pipelines');
  if (!start && !end) return muted('all keys');
  if (prefixSpan(start).end === end) return [show(start), muted('*')];
  return [start ? show(start) : muted('start'), muted(' → '), end ? show(end) : muted('end')];
}
