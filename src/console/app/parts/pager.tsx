import { useState } from 'preact/hooks'

interface Paging {
  /** Where the page on show begins. */
  cursor: string | undefined
  trail: string[]
  setTrail: (trail: string[]) => void
}

/** Remembers the cursors that led to this page. A new `search` starts from the first. */
export function usePaging(search: string): Paging {
  const [state, setState] = useState({ search, trail: [] as string[] })
  const trail = state.search === search ? state.trail : []
  return { cursor: trail.at(-1), trail, setTrail: (next) => setState({ search, trail: next }) }
}

export function Pager({ paging: { trail, setTrail }, next }: { paging: Paging; next: string | null | undefined }) {
  if (trail.length === 0 && !next) return null
  return (
    <footer class="row spread">
      <span class="muted">Page {trail.length + 1}</span>
      <button disabled={trail.length === 0} onClick={() => setTrail(trail.slice(0, -1))}>
        Previous
      </button>
      <button disabled={!next} onClick={() => setTrail([...trail, next!])}>
        Next
      </button>
    </footer>
  )
}
