// Signing in, and starting the panels.

import { get, poll, refused, token } from './api.js';
import { field } from './bytes.js';
import { showCluster, showSilence } from './cluster.js';
import { $ } from './dom.js';
import { startKeys } from './keys.js';
import { startLag } from './lag.js';
import { startRanges } from './ranges.js';
import { showRefusals } from './refusals.js';

// A node that is silent for this many milliseconds counts as unreachable. It needs
// about one second to give up on silent members itself.
const patience = 5000;

function show([cluster]) {
  showCluster(cluster);
  showRefusals(cluster);
  if (!$('main').hidden) return;
  $('main').hidden = false;
  startRanges();
  startLag();
  startKeys(field(cluster.viewer, 'prefix'));
}

// askForToken also takes away all that the last token was shown.
function askForToken() {
  $('#sign-in .problem').textContent = token.get() ? refused.reason : '';
  token.forget();
  for (const selector of ['main', '#facts', '#sign-out', '#state', '#banner']) $(selector).remove();
  $('#sign-in').hidden = false;
  $('#token').focus();
}

// A reload is the one way to start over, so nothing outlives a token.
$('#sign-in').onsubmit = (event) => {
  event.preventDefault();
  const text = $('#token').value.trim();
  if (/^rangestore-token-\w+$/.test(text)) { // the cluster's secret, for one, is never sent
    token.set(text);
    location.reload();
  } else {
    $('#sign-in .problem').textContent = 'That is not a token. A token is one word that begins with rangestore-token-.';
  }
};
$('#sign-out').hidden = !token.get(); // also while a node without a quorum cannot judge it
$('#sign-out').onclick = () => {
  token.forget();
  location.reload();
};
refused.onabort = askForToken;

poll({ every: 1000, steady: true, load: () => get('console/data/cluster', patience), show, fail: showSilence });
