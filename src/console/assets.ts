import { FILES } from './bundle.ts'

interface Asset {
  body: string
  /** The `Content-Type`. */
  type: string
}

const PAGE = { body: FILES['index.html']!, type: 'text/html; charset=utf-8' }

const ASSETS = new Map<string, Asset>([
  ['', PAGE],
  ['index.html', PAGE],
  ['assets/console.js', { body: FILES['console.js']!, type: 'text/javascript; charset=utf-8' }],
  ['assets/console.css', { body: FILES['console.css']!, type: 'text/css; charset=utf-8' }],
  ['assets/icon.svg', { body: FILES['icon.svg']!, type: 'image/svg+xml' }],
])

/** The console's file at `path`, relative to where it is mounted. They hold no data, so they need no token. */
export function consoleAsset(path: string): Asset | undefined {
  return ASSETS.get(path.replace(/^\//, ''))
}
