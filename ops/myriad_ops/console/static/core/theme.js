// Light or dark: the system's choice, until the reader makes one.

const KEY = "myriad.theme";
const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

export function applyTheme() {
  const theme = localStorage.getItem(KEY) ?? (systemIsDark.matches ? "dark" : "light");
  document.documentElement.dataset.theme = theme;
  dispatchEvent(new Event("themechange"));
}

export const isDark = () => document.documentElement.dataset.theme === "dark";

export function switchTheme() {
  localStorage.setItem(KEY, isDark() ? "light" : "dark");
  applyTheme();
}

/** A colour of theme.css, for the canvas, which cannot read CSS. */
export function themeColour(name) {
  return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);
}

systemIsDark.addEventListener("change", applyTheme);
