// Numbers and times as they are shown. Times are seconds since 1970, and appear in the site's zone.

// Halves go to the even number, as in PostgreSQL's round().
const formats = [0, 1, 2].map(
  (digits) =>
    new Intl.NumberFormat("en", {
      minimumFractionDigits: digits,
      maximumFractionDigits: digits,
      roundingMode: "halfEven",
    }),
);
const NONE = "–";

export const isKnown = Number.isFinite;
export const number = (value, digits = 0) => (isKnown(value) ? formats[digits].format(value) : NONE);
export const percent = (value, digits = 0) => (isKnown(value) ? `${number(value, digits)}%` : NONE);
export const share = (value, digits = 0) => percent(isKnown(value) ? 100 * value : null, digits);
export const range = (low, high) => (isKnown(low) ? `${number(low)}–${number(high)}` : NONE);
export const plural = (count, word) => `${number(count)} ${word}${count === 1 ? "" : "s"}`;
export const capital = (text) => text[0].toUpperCase() + text.slice(1);

// A line that is only a number or a letter needs the word.
export const lineName = (line) => (/^\w{1,3}$/.test(line) ? `Line ${line}` : line);

export function signed(value) {
  const size = number(Math.abs(value));
  return size === "0" ? size : `${value > 0 ? "+" : "−"}${size}`;
}

export const change = (value, base) => (isKnown(value) && base >= 1 ? `${signed(100 * (value / base - 1))}%` : NONE);

// Nothing where there is no difference, since the forecast may be the usual itself.
export const onUsual = (value, usual) =>
  ["0%", NONE].includes(change(value, usual)) ? "" : `${change(value, usual)} on usual`;

export const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
export const largest = (values) => values.reduce((most, value) => (value > most ? value : most), 0);
export const ranked = (items, size) => items.toSorted((a, b) => (size(b) ?? -1) - (size(a) ?? -1));

const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" };
const DAY = { weekday: "short", day: "numeric", month: "short" };
const plainDays = new Intl.DateTimeFormat("en-GB", { ...DAY, timeZone: "UTC" });
let times, days, dates, intervalSeconds;

export function useSite(site) {
  [times, days, dates] = [TIME, DAY, { dateStyle: "medium" }].map(
    (options) => new Intl.DateTimeFormat("en-GB", { ...options, timeZone: site.timezone }),
  );
  intervalSeconds = site.intervalSeconds;
}

export const clock = (time) => times.format(1000 * time);
export const day = (time) => days.format(1000 * time).replace(",", "");
export const dateName = (isoDate) => plainDays.format(new Date(isoDate)).replace(",", "");
export const fullTime = (time) => `${dates.format(1000 * time)}, ${clock(time)}`;
export const interval = (start, seconds = intervalSeconds) => `${clock(start)}–${clock(start + seconds)}`;

// With the day too, unless that is the day of `today`.
export const moment = (time, today) => (day(time) === day(today) ? clock(time) : `${day(time)} ${clock(time)}`);
export const period = (start, end, today) =>
  `${moment(start, today)}–${end - start < 86400 ? clock(end) : moment(end, today)}`;

export function age(seconds) {
  const minutes = Math.floor(seconds / 60);
  if (minutes < 1) return "under a minute";
  if (minutes < 120) return plural(minutes, "minute");
  return minutes < 48 * 60 ? plural(Math.floor(minutes / 60), "hour") : plural(Math.floor(minutes / 1440), "day");
}
