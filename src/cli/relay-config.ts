import { LineCounter, parseDocument, visit } from 'yaml'
import { InputError, messageOf } from '../base/errors.ts'
import { checkName, checkOptions, show } from '../values/options.ts'
import { nameOf, readText } from './text-file.ts'

export const SOURCES = ['postgres', 'mysql', 'outbox', 'rabbitmq'] as const

export interface RelayConfig {
  /** The options of `createCache`. */
  cache: Record<string, unknown>
  /** Each feed's options are checked by its source, when it starts. */
  feeds: { source: (typeof SOURCES)[number]; options: Record<string, unknown> }[]
}

const LARGEST_MB = 1
const FIELDS = ['redis', 'prefix', 'feeds', 'encryption', 'timeout']
const FEEDS_EXAMPLE =
  "[{ source: postgres, url: '${DATABASE_URL}', tables: { users: [{ cache: 'user:profile', key: id }] } }]"

/** Replaces each `${NAME}` in a text. It runs after parsing, so a secret may hold any character. */
function withEnvironment(_name: unknown, value: unknown): unknown {
  if (typeof value !== 'string') return value
  return value.replace(/\$\{(\w+)\}/g, (_, name: string) => {
    const text = process.env[name]
    if (!text) throw new InputError(`The environment variable ${name} is not set.`)
    return text
  })
}

/** YAML takes JSON too. Its errors are told by position alone, since the text there may be a password. */
function parse(text: string): unknown {
  const lineCounter = new LineCounter()
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true })
  const [fault] = [...document.errors, ...document.warnings]
  if (fault) {
    const { line, col } = lineCounter.linePos(fault.pos[0])
    const cause = fault.code.toLowerCase().replaceAll('_', ' ')
    const hint =
      fault.code === 'DUPLICATE_KEY'
        ? 'Name it once.'
        : "Indent with plain spaces, begin comments with '#', and quote any text that holds '{' or ':'."
    throw new InputError(`Line ${line}, column ${col} is not valid YAML or JSON (${cause}). ${hint}`)
  }
  visit(document, {
    Alias(_, alias) {
      if (alias.resolve(document)) return
      const { line } = lineCounter.linePos(alias.range![0])
      throw new InputError(`Line ${line} has an alias without an anchor. Quote any text that begins with '*'.`)
    },
  })
  return document.toJS({ reviver: withEnvironment })
}

function checkFeeds(feeds: unknown): RelayConfig['feeds'] {
  if (!Array.isArray(feeds) || feeds.length === 0)
    throw new InputError(`feeds must be a list of one or more, such as ${FEEDS_EXAMPLE}.`)
  const names = new Set<unknown>()
  return feeds.map((feed: Record<string, unknown> | null, index) => {
    const { source: given, ...options } = feed ?? {}
    const source = SOURCES.find((known) => typeof given === 'string' && known === given.toLowerCase())
    if (!source)
      throw new InputError(`feeds[${index}].source must be one of ${SOURCES.join(', ')}, not ${show(given)}.`)
    // Feeds of one name take turns, so the second would never run.
    const name = options.name ?? source
    if (names.has(name))
      throw new InputError(`Two feeds are named ${show(name)}. Give each its own, such as name: orders.`)
    names.add(name)
    return { source, options }
  })
}

export async function readRelayConfig(path: string): Promise<RelayConfig> {
  const text = await readText(path, LARGEST_MB)
  try {
    const config = parse(text) ?? {}
    checkOptions(config, FIELDS, 'a relay')
    const { feeds, ...cache } = config as Record<string, unknown>
    // The embedded store, or a default prefix, would swallow every invalidation without an error.
    if (!cache.redis) throw new InputError("redis is missing. Give the application's, such as redis: '${REDIS_URL}'.")
    checkName(cache.prefix, "prefix, which is the application's,")
    return { cache, feeds: checkFeeds(feeds) }
  } catch (cause) {
    throw new InputError(`${nameOf(path)}: ${messageOf(cause)}`, { cause })
  }
}
