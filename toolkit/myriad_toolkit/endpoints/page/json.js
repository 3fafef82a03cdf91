// JSON in which long integers, such as order numbers, keep all their digits.

export function parse(text) {
  return JSON.parse(text, (_, value, context) => {
    const isLong = Number.isInteger(value) && !Number.isSafeInteger(value);
    return isLong && /^-?\d+$/.test(context.source) ? JSON.rawJSON(context.source) : value;
  });
}

export const isPlain = (value) => typeof value !== "object" || value === null || isRaw(value);

export const asText = (value) => (typeof value === "string" ? value : JSON.stringify(value));

const isRaw = (value) => Object.getPrototypeOf(value) === null;
