// Numbers for people.

const whole = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });

export const number = (n) => (n < 10 ? fine : whole).format(n);

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? '' : 's'}`;

export function size(bytes) {
  const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
  const unit = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);
  return `${number(bytes / 1024 ** unit)} ${units[unit]}`;
}

export function duration(millis) {
  const [unit, length] = [['d', 86_400_000], ['h', 3_600_000], ['min', 60_000]].find(([, ms]) => millis >= ms) ?? ['s', 1000];
  return `${number(Math.max(millis, 0) / length)} ${unit}`;
}
