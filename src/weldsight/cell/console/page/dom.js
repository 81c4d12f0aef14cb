// DOM and number formatting helpers. Data from the cell is set as text, never as markup.

export const PLACEHOLDER = "–"; // Shown for a value that is not measured.
const MINUS_SIGN = "−";

/** Return the element with this id. */
export const getElement = (id) => document.getElementById(id);

/** Create an element with a class name and child nodes or strings. */
export function createElement(tag, className = "", ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

/** Set the text of `element` if it differs, because each write causes a repaint. */
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

/** Set the text of the element with this id. */
export const setTextById = (id, text) => setText(getElement(id), text);

/** Format `value` with fixed decimals and no negative zero; null gives the placeholder. */
export function formatNumber(value, decimalCount) {
  if (value == null) return PLACEHOLDER;
  const text = value.toFixed(decimalCount);
  return text.replace("-", Number(text) === 0 ? "" : MINUS_SIGN);
}

/** Format an axis tick with up to three decimals and no trailing zeros. */
export const formatTick = (value) => String(Number(value.toFixed(3))).replace("-", MINUS_SIGN);
