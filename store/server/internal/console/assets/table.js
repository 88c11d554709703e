// Tables that hold one page in the document, however many rows they have.

import { h, muted, render } from './dom.js';
import { number } from './format.js';

const pageSize = 10;

// A column has a title, and cell(row). If it has rank(row), its title sorts by that.
// One that is numeric is aligned right, and sorts the largest first.
export class Table {
  #element;
  #columns;
  #rows = [];
  #empty = '';
  #page = 0;
  #sortedBy = null;

  constructor(element, columns) {
    this.#element = element;
    this.#columns = columns;
  }

  // show stays on the same page, and in the same order.
  show(rows, empty) {
    this.#rows = rows;
    this.#empty = empty;
    this.#draw();
  }

  turnTo(page) {
    this.#page = page;
    this.#draw();
  }

  #sort(column) {
    this.#sortedBy = this.#sortedBy === column ? null : column;
    this.turnTo(0);
  }

  #sorted() {
    if (!this.#sortedBy) return this.#rows;
    const { rank, numeric } = this.#sortedBy;
    const ascending = (a, b) => (rank(a) > rank(b)) - (rank(a) < rank(b));
    return this.#rows.toSorted(numeric ? (a, b) => ascending(b, a) : ascending);
  }

  #heading(column) {
    const order = column === this.#sortedBy && (column.numeric ? 'descending' : 'ascending');
    return h('th', { scope: 'col', class: column.numeric && 'numeric', 'aria-sort': order },
      column.rank ? h('button', { class: 'link', onclick: () => this.#sort(column) }, column.title) : column.title);
  }

  #draw() {
    const total = this.#rows.length;
    if (total === 0) return render(this.#element, h('p', { class: 'empty' }, this.#empty));
    this.#page = Math.min(this.#page, Math.ceil(total / pageSize) - 1);
    const first = this.#page * pageSize;
    const end = Math.min(first + pageSize, total);
    const line = (row) => h('tr', {}, this.#columns.map((c) => h('td', { class: c.numeric && 'numeric' }, c.cell(row))));
    render(this.#element,
      h('div', { class: 'scroll' }, h('table', {},
        h('thead', {}, h('tr', {}, this.#columns.map((c) => this.#heading(c)))),
        h('tbody', {}, this.#sorted().slice(first, end).map(line)))),
      total > pageSize && pager(`${number(first + 1)}–${number(end)} of ${number(total)}`,
        first > 0 && (() => this.turnTo(this.#page - 1)),
        end < total && (() => this.turnTo(this.#page + 1))));
  }
}

// pager has a button for each of previous and next, which is off if that is false.
// It is not disabled, or it would lose the focus on the last page.
export function pager(place, previous, next) {
  const button = (text, onclick) => h('button', { class: text.toLowerCase(), onclick: onclick || null, 'aria-disabled': !onclick }, text);
  return h('div', { class: 'pager' }, muted(place), button('Previous', previous), button('Next', next));
}
