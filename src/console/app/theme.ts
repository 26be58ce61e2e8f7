const STORED = 'cachefence:theme'
const root = document.documentElement

export function restoreTheme(): void {
  root.dataset.theme = localStorage.getItem(STORED) ?? 'system'
}

/** Goes from light to dark or back. Arriving at the system's own theme follows the system again. */
export function switchTheme(): void {
  const opposite = matchMedia('(prefers-color-scheme: dark)').matches ? 'light' : 'dark'
  localStorage.setItem(STORED, root.dataset.theme === opposite ? 'system' : opposite)
  restoreTheme()
}
