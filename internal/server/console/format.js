// Spells numbers, times and names.

const whole = new Intl.NumberFormat("en");
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** @param {number} n */
export const exact = (n) => whole.format(n);
/** @param {number} n */
export const compact = (n) => short.format(n);
/** @param {number} n */
export const rate = (n) => `${compact(n < 100 ? Math.round(n * 10) / 10 : n)}/s`;

/**
 * @param {number} n
 * @param {string} noun
 */
export const count = (n, noun) => `${exact(n)} ${noun}${n === 1 ? "" : "s"}`;

/**
 * A time in UTC, as SQL shows it.
 * @param {number} millis
 */
export function time(millis) {
  const date = new Date(millis);
  return Number.isNaN(date.getTime()) ? String(millis) : date.toISOString().replace("T", " ").slice(0, -1);
}

/**
 * @param {string} text
 * @param {number} most
 */
export const shorten = (text, most) => (text.length > most ? `${text.slice(0, most)}… (${exact(text.length - most)} more characters)` : text);

/**
 * Always quotes, since a plain name may be a reserved word. $${ keeps a variable from being read in it.
 * @param {string} name
 */
export const quoteName = (name) => `\`${name.replaceAll("`", "``").replaceAll("${", () => "$${")}\``;
