import type { ComponentChildren } from 'preact'
import { useEffect } from 'preact/hooks'

export type Tone = 'good' | 'warn' | 'bad' | undefined

interface Children {
  children?: ComponentChildren
}

/** A page's title, with its actions as children. */
export function Heading({ title, about, children }: Children & { title: string; about?: ComponentChildren }) {
  useEffect(() => void (document.title = `${title} · cachefence`), [title])
  return (
    <div class="heading">
      <div>
        <h1>{title}</h1>
        <p>{about}</p>
      </div>
      <div class="row">{children}</div>
    </div>
  )
}

export function Panel({ title, aside, children }: Children & { title: string; aside?: ComponentChildren }) {
  return (
    <section class="panel" aria-label={title}>
      <header>
        <h2>{title}</h2>
        {aside}
      </header>
      {children}
    </section>
  )
}

export function Tile({
  name,
  note,
  tone,
  children,
}: Children & { name: string; note?: ComponentChildren; tone?: Tone }) {
  return (
    <div class="panel">
      <dt>{name}</dt>
      <dd class={tone}>
        {children}
        <small>{note}</small>
      </dd>
    </div>
  )
}

export function Badge({ tone, children }: Children & { tone?: Tone }) {
  return <span class={`badge ${tone ?? ''}`}>{children}</span>
}

export function Notice({ tone, children }: Children & { tone?: Tone }) {
  return (
    <p class={`notice ${tone ?? ''}`} role={tone === 'bad' ? 'alert' : 'status'}>
      {children}
    </p>
  )
}

export function Facts({ facts }: { facts: Record<string, ComponentChildren> }) {
  return (
    <dl class="facts inside">
      {Object.entries(facts).map(([name, fact]) => fact !== undefined && [<dt>{name}</dt>, <dd>{fact}</dd>])}
    </dl>
  )
}

export function Brand({ children }: Children) {
  return (
    <div class="brand">
      <img src="assets/icon.svg" alt="" width={30} height={30} />
      <span>
        cachefence <small>{children}</small>
      </span>
    </div>
  )
}

/** Why a request failed, if it did. */
export function Trouble({ error }: { error: string | undefined }) {
  return error === undefined ? null : <Notice tone="bad">{error}</Notice>
}
