import { join } from 'node:path'
import { build } from 'esbuild'
import { expect, test } from 'vitest'

/** The source files and the packages that importing `specifier` loads. */
async function loadedBy(specifier: string) {
  const root = join(import.meta.dirname, '../..')
  const { metafile } = await build({
    absWorkingDir: root,
    entryPoints: [specifier],
    conditions: ['cachefence-source'],
    packages: 'external',
    platform: 'node',
    format: 'esm',
    bundle: true,
    write: false,
    metafile: true,
  })
  const imports = Object.values(metafile.inputs).flatMap((input) => input.imports)
  const packages = imports.filter(({ external, path }) => external && !/^(node:|\.)/.test(path))
  return { files: Object.keys(metafile.inputs), packages: new Set(packages.map(({ path }) => path)) }
}

const core = await loadedBy('./src/index.ts')

test("import 'cachefence' loads no adapter", () => {
  expect(core.files).toContain('src/cache/cache.ts')
  expect(core.files.filter((file) => /^src\/(http|adapters)\//.test(file))).toEqual([])
})

test.each([
  ['http/index.ts', []],
  ['adapters/keyv.ts', []],
  ['adapters/testing/index.ts', []],
  ['adapters/nestjs/index.ts', ['@nestjs/common']],
])('%s needs these packages besides those of the core: %j', async (file, wanted) => {
  expect([...(await loadedBy(`./src/${file}`)).packages.difference(core.packages)]).toEqual(wanted)
})
