// Playing a clip, or a hit within it, with a playhead on its spectrogram.

let audioContext;
let stopHit = () => {};

function stopPlaying(except) {
  stopHit();
  document.querySelectorAll("audio").forEach((audio) => audio !== except && audio.pause());
}

function playerFromFile(row) {
  const [start, end] = [facts.start[row], facts.end[row]];
  const audio = make("audio", { src: `file://${facts.path[row].split("/").map(encodeURIComponent).join("/")}` });
  const stopAtEnd = () => {
    if (end && audio.currentTime >= end) audio.pause();
    else if (!audio.paused) setTimeout(stopAtEnd, 10);
  };
  audio.onplay = () => {
    if (audio.currentTime < start || (end && audio.currentTime >= end - 0.02)) audio.currentTime = start;
    stopAtEnd();
  };
  return audio;
}

function picture(row) {
  const [, image, seconds] = sounds[row];
  const frame = make("div", { className: "picture" }, make("img", { src: `data:image/jpeg;base64,${image}`, alt: "Its spectrogram" }));
  if (facts.hit?.[row]) {
    const [left, right] = facts.hit[row].map((time) => Math.min((100 * (time - facts.start[row])) / seconds, 100));
    frame.append(make("div", { className: "hit", style: `left: ${left}%; right: ${100 - right}%` }));
  }
  frame.append(make("div", { className: "playhead", hidden: true }));
  return frame;
}

// Moves the playhead for as long as positionNow gives the seconds that have been played.
function followPlaying(box, row, positionNow) {
  const playhead = box.querySelector(".playhead");
  if (!playhead) return;
  const [, , seconds, , slowing] = sounds[row];
  const position = positionNow();
  playhead.hidden = position === null;
  if (position === null) return;
  playhead.style.left = `${Math.min((100 * position) / (seconds * slowing), 100)}%`;
  requestAnimationFrame(() => followPlaying(box, row, positionNow));
}

// An audio element stops too late for a brief hit, and would go on into the next sound.
async function playHit(box, row) {
  const [sound, , , , slowing] = sounds[row];
  audioContext ??= new AudioContext();
  const buffer = await audioContext.decodeAudioData(bytesOf(sound).buffer);
  const [start, end] = facts.hit[row].map((time) => (time - facts.start[row]) * slowing);
  stopPlaying();
  const source = new AudioBufferSourceNode(audioContext, { buffer });
  let isPlaying = true;
  source.onended = () => (isPlaying = false);
  source.connect(audioContext.destination);
  source.start(0, start, end - start);
  stopHit = () => source.stop();
  const began = audioContext.currentTime;
  followPlaying(box, row, () => (isPlaying ? start + audioContext.currentTime - began : null));
}

// The page holds as many clips as fit. The others play from their files, on the machine that has them.
function player(row) {
  const [sound, , seconds, isCut, slowing] = sounds[row] ?? [];
  const audio = sound ? make("audio", { src: `data:audio/ogg;base64,${sound}` }) : playerFromFile(row);
  const remarks = [isCut && `Only its first ${seconds} s are here.`, slowing > 1 && `It plays ${slowing} times slower.`];
  const note = make("p", { className: "hint" }, remarks.filter(Boolean).join(" "));
  const box = make("div", {}, ...(sound ? [picture(row)] : []), audio, note);
  const sayUnplayable = () => (note.textContent = "This cannot be played: its file is not here, or the browser cannot decode it.");
  Object.assign(audio, { controls: true, preload: "none", ariaLabel: `Play ${facts.id[row]}` });
  audio.addEventListener("error", sayUnplayable);
  audio.addEventListener("play", () => {
    stopPlaying(audio);
    followPlaying(box, row, () => (audio.paused ? null : audio.currentTime));
  });
  if (sound && facts.hit?.[row]) {
    note.before(make("button", { className: "alone", onclick: () => playHit(box, row).catch(sayUnplayable) }, "Play the hit alone"));
  }
  return box;
}
