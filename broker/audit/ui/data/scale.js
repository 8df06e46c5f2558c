// The axis of time. Agents work in bursts, which a linear axis would squeeze into a few specks, so
// stretches in which nothing starts or ends are cut short.

const LEAST_CUT = 1000; // milliseconds; a stretch of up to three times that is never cut
const CUT_SHARE = 0.04; // of the axis that one may take
const DAY = 86400000;
const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1000, 60000].flatMap((unit) => [1, 2, 5, 10, 15, 30].map((count) => count * unit)),
  ...[1, 2, 3, 6, 12].map((hours) => hours * 3600000),
];

// The last index whose value is at most `value`, or 0.
function floorIndex(sorted, value) {
  let low = 0;
  for (let high = sorted.length - 1; low < high;) {
    const middle = (low + high + 1) >> 1;
    if (sorted[middle] <= value) low = middle;
    else high = middle - 1;
  }
  return low;
}

function interpolate(from, to, value) {
  const at = Math.min(floorIndex(from, value), from.length - 2);
  const share = Math.min(1, Math.max(0, (value - from[at]) / (from[at + 1] - from[at])));
  return to[at] + share * (to[at + 1] - to[at]);
}

// Each cut shortens the axis, and so what a stretch may take of it. A few rounds settle that.
function cutLength(gaps) {
  let length = Infinity;
  for (let round = 0; round < 8; round++)
    length = Math.max(LEAST_CUT, CUT_SHARE * gaps.reduce((sum, gap) => sum + Math.min(gap, length), 0));
  return length;
}

// `times` are in milliseconds, in any order, and at least one. They are spread from `left` to `right`.
export function makeScale(times, left, right) {
  const knots = Float64Array.from(new Set(times)).sort();
  if (knots.length === 1) return makeScale([knots[0] - 500, knots[0] + 500], left, right);
  const gaps = knots.slice(1).map((time, at) => time - knots[at]);
  const length = cutLength(gaps);
  const isCut = (gap) => gap > 3 * length;
  const busy = gaps.reduce((sum, gap) => sum + (isCut(gap) ? 0 : gap), 0);
  const kept = Math.min(length, Math.max(busy / 3, 1)); // so that brief bursts are not dwarfed
  const offsets = [0];
  for (const gap of gaps) offsets.push(offsets.at(-1) + (isCut(gap) ? kept : gap));
  const places = offsets.map((offset) => left + (offset / offsets.at(-1)) * (right - left));
  return {
    left,
    right,
    start: knots[0],
    end: knots.at(-1),
    placeOf: (time) => interpolate(knots, places, time),
    timeAt: (place) => interpolate(places, knots, place),
    cuts: [...gaps.keys()].filter((at) => isCut(gaps[at]))
      .map((at) => ({ left: places[at], right: places[at + 1], start: knots[at], duration: gaps[at] })),
  };
}

// The multiples of `step` on the local clock, from `start` to `end`.
function roundTimes(start, end, step) {
  const shift = new Date(start).getTimezoneOffset() * 60000;
  const first = Math.ceil((start - shift) / step) * step + shift;
  return Array.from({ length: Math.floor((end - first) / step) + 1 }, (_, at) => first + at * step);
}

// Each has a round `time`, its `place`, at least `spacing` from the next, and the `step` that it is
// a multiple of. A burst between two cuts that has no such time gets its start.
export function ticksOf(scale, spacing) {
  const starts = [scale.start, ...scale.cuts.map((cut) => cut.start + cut.duration)];
  const ends = [...scale.cuts.map((cut) => cut.start), scale.end];
  const ticks = [];
  starts.forEach((start, at) => {
    const least = (spacing * (ends[at] - start)) / (scale.placeOf(ends[at]) - scale.placeOf(start));
    const step = STEPS.find((each) => each >= least) ?? Math.ceil(least / DAY) * DAY;
    const round = roundTimes(start, ends[at], step).map((time) => ({ time, step }));
    for (const tick of round.length ? round : [{ time: start, step: 1000 }]) {
      const place = scale.placeOf(tick.time);
      if (!(place - ticks.at(-1)?.place < spacing - 1)) ticks.push({ ...tick, place });
    }
  });
  return ticks;
}
