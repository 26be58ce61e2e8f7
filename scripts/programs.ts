import { globSync } from 'node:fs'
import { delimiter, isAbsolute, join } from 'node:path'

export interface Program {
  /** The Debian package. */
  package: string
  /** What shows that it is there: a command, or a pattern for a file. */
  provides: string
  /** The systemd units that the package enables. The tests start servers of their own and need none of them. */
  units?: string[]
  /** Whether the benchmarks need it too. */
  bench?: boolean
}

/** Everything that the tests need besides Node.js, git and the npm packages. */
export const PROGRAMS: Program[] = [
  { package: 'redis-server', provides: 'redis-server', units: ['redis-server'], bench: true },
  { package: 'mariadb-server', provides: 'mariadb-install-db', units: ['mariadb'] },
  { package: 'postgresql', provides: 'initdb', units: ['postgresql'] },
  { package: 'rabbitmq-server', provides: 'rabbitmq-server', units: ['rabbitmq-server', 'epmd.socket', 'epmd'] },
  { package: 'varnish', provides: 'varnishd', units: ['varnish', 'varnishncsa'] },
  { package: 'varnish-modules', provides: '/usr/lib/*/varnish/vmods/libvmod_xkey.so' },
  { package: 'prometheus', provides: 'prometheus', units: ['prometheus'] },
  { package: 'chromium', provides: 'chromium' },
  { package: 'fonts-dejavu-core', provides: '/usr/share/fonts/**/*.ttf' },
  { package: 'openssl', provides: 'openssl' },
  { package: 'curl', provides: 'curl' },
  { package: 'bsdutils', provides: 'script' },
]

/** `PATH`, then the folders where Debian keeps server programs off an ordinary user's `PATH`. */
export function searchPath(): string {
  return [process.env.PATH, '/usr/sbin', ...globSync('/usr/lib/postgresql/*/bin')].join(delimiter)
}

/** Whether a command, or a file that matches an absolute pattern, exists. */
export function isInstalled(provides: string): boolean {
  const folders = isAbsolute(provides) ? [''] : searchPath().split(delimiter)
  return globSync(folders.map((folder) => join(folder, provides))).length > 0
}
