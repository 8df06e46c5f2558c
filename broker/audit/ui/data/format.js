// Times, durations and numbers for people. Times are local, as typed ones are.

const twoDigits = (number) => String(number).padStart(2, "0");

export function dateOf(time) {
  const date = new Date(time);
  return `${date.getFullYear()}-${twoDigits(date.getMonth() + 1)}-${twoDigits(date.getDate())}`;
}

export function clockOf(time) {
  const date = new Date(time);
  return [date.getHours(), date.getMinutes(), date.getSeconds()].map(twoDigits).join(":");
}

export const momentOf = (time) => `${dateOf(time)} ${clockOf(time)}`;

export const preciseClockOf = (time) => `${clockOf(time)}.${String(new Date(time).getMilliseconds()).padStart(3, "0")}`;

export const zoneOf = (time) => new Date(time).toLocaleTimeString("en", { timeZoneName: "short" }).split(" ").at(-1);

// In its two largest units, as "1h 5m".
export function durationOf(milliseconds) {
  if (milliseconds < 1000) return `${Math.round(milliseconds)}ms`;
  if (milliseconds < 10000) return `${Math.round(milliseconds / 100) / 10}s`;
  const seconds = Math.round(milliseconds / 1000);
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "m"], [seconds % 60, "s"]];
  const first = parts.findIndex(([amount]) => amount >= 1);
  return parts.slice(first, first + 2).filter(([amount]) => amount >= 1)
    .map(([amount, unit]) => Math.floor(amount) + unit).join(" ");
}

export const numberOf = (number) => number.toLocaleString("en");

export const countOf = (number, noun) => `${numberOf(number)} ${noun}${number === 1 ? "" : "s"}`;
