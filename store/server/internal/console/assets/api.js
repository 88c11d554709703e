// Asking the node, once or again and again.

const tokenKey = 'rangestore-token';

// A poll rests this many times as long as its last round took, so that a large
// store is asked less often, but never for longer than maxRest.
const restFactor = 4;
const maxRest = 30_000;

export const token = {
  get: () => sessionStorage.getItem(tokenKey),
  set: (text) => sessionStorage.setItem(tokenKey, text),
  forget: () => sessionStorage.removeItem(tokenKey),
};

// refused aborts when the node turns the token down, with the node's words as its
// reason. That ends every poll.
const refusal = new AbortController();
export const refused = refusal.signal;

// Unanswered is the error of a request to which no whole answer came.
export class Unanswered extends Error {}

// get returns the lines of an answer.
export async function get(path, timeout = 15_000) {
  const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
  let response, text;
  try {
    response = await fetch(path, { headers, signal: AbortSignal.timeout(timeout) });
    text = await response.text();
  } catch {
    throw new Unanswered('The node does not answer.');
  }
  if (response.ok) return text.split('\n').filter(Boolean).map(parseLine);
  if (response.headers.get('Content-Type') !== 'application/json') throw new Unanswered(`A proxy answered ${response.status}.`);
  const { error } = JSON.parse(text);
  if (response.status === 401) refusal.abort(error);
  throw new Error(error);
}

// parseLine keeps the digits of an id or an LSN that a number would round.
function parseLine(line) {
  if (!/\d{17}|9\d{15}/.test(line)) return JSON.parse(line);
  return JSON.parse(line, (_, value, context) => (typeof value === 'number' && value > Number.MAX_SAFE_INTEGER && context?.source) || value);
}

// poll passes what load returns to show, and its errors to fail, for as long as the
// tab is in view. It returns a function that starts a round at once, and drops the
// answer of any that is under way.
export function poll({ load, show, fail, every, steady = false }) {
  let timer;
  let rounds = 0;
  async function round() {
    clearTimeout(timer);
    const mine = ++rounds;
    if (document.hidden || refused.aborted) return;
    const began = performance.now();
    const { answer, error } = await load().then((answer) => ({ answer }), (error) => ({ error }));
    if (mine !== rounds || refused.aborted) return;
    const rest = error || steady ? 0 : restFactor * (performance.now() - began);
    timer = setTimeout(round, Math.min(Math.max(every, rest), maxRest));
    if (error) fail(error);
    else show(answer);
  }
  document.addEventListener('visibilitychange', round);
  round();
  return round;
}

// pollPanel is poll for a section, which is marked as out of date while it fails.
export function pollPanel(section, { show, ...options }) {
  const report = (problem) => {
    section.querySelector('.problem').textContent = problem;
    section.classList.toggle('outdated', problem !== '');
  };
  return poll({
    ...options,
    show(answer) {
      report('');
      show(answer);
    },
    fail: (error) => report(error.message),
  });
}
