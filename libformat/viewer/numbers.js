// Numbers and times as they are shown.

/** @type {(part: number, whole: number) => number} */
export const share = (part, whole) => (whole ? (100 * part) / whole : 0);

/** @type {(value: number) => string} */
export const percentText = (value) => `${value.toFixed(2)}%`;

/** @type {(points: number) => string} */
export const changeText = (points) => `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(2)}`;

const grouped = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

/** @type {(value: number) => string} */
export const countText = (value) => grouped.format(value);

/** @type {(value: number) => string} */
export const briefText = (value) => compact.format(value).replace("B", "G");

/** @param {number} ns */
export function durationText(ns) {
  /** @type {[number, string][]} */
  const units = [
    [3600e9, "h"],
    [60e9, "min"],
    [1e9, "s"],
    [1e6, "ms"],
    [1e3, "µs"],
  ];
  const [size, unit] = units.find(([least]) => ns >= least * (least > 1e9 ? 2 : 1)) ?? [1, "ns"];
  return ns ? `${Number((ns / size).toPrecision(3))} ${unit}` : "0";
}

/**
 * In the zone of the machine that made the report, and not the reader's.
 * @param {number} time
 * @param {number} zone
 * @param {boolean} withDate
 */
export function clockText(time, zone, withDate = false) {
  // A window may start a moment before its second does.
  return new Date(time + 10 + zone)
    .toISOString()
    .slice(withDate ? 0 : 11, 19)
    .replace("T", " ");
}

/**
 * The least of 1, 2 and 5 times a power of ten that is at least the value.
 * @param {number} value
 */
export function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value || 1));
  return power * ([1, 2, 5].find((step) => step * power >= value) ?? 10);
}

/** @type {(values: Iterable<number>) => number} */
export const sumOf = (values) => [...values].reduce((sum, value) => sum + value, 0);

/** @type {(values: Iterable<number>) => number} */
export const mostOf = (values) => [...values].reduce((most, value) => Math.max(most, value), 0);

/** @type {(value: number, least: number, most: number) => number} */
export const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** @param {number} bytes */
export function sizeText(bytes) {
  const power = clamp(Math.floor(Math.log2(bytes / 999.5) / 10) + 1, 0, 4);
  return bytes < 1 ? "0" : `${Number((bytes / 1024 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB", "TB"][power]}`;
}
