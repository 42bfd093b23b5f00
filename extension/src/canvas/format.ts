import type { Arc } from "./overview";

const exact = new Intl.NumberFormat("en");
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = exact.format;

/** At most six characters, to fit in a place. */
export function short(count: number): string {
  return count < 100_000 ? exact.format(count) : compact.format(count);
}

export function counted(count: number, noun: string): string {
  return `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
}

export function cost(usd: number | null): string {
  if (usd === null) return "cost unknown";
  return usd > 0 && usd < 0.01 ? "< $0.01" : `$${usd.toFixed(2)}`;
}

const ARC_WORDS: Partial<Record<Arc["style"], string>> = { absent: "none", error: "error" };

export function arcCaption(arc: Arc): string {
  const capacity = arc.capacity === null ? "" : `max ${number(arc.capacity)}`;
  return [...new Set([ARC_WORDS[arc.style], arc.label, capacity])].filter(Boolean).join(" · ");
}
