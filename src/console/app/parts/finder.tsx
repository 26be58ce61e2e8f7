import { useEffect, useState } from 'preact/hooks'
import { href } from '../router.ts'
import { useStatus } from '../status.ts'
import { Dialog } from './dialog.tsx'
import { Icon } from './icon.tsx'

/** Opens a key's page from anywhere, by its button or the `/` key. `cache` is the one offered first. */
export function Finder({ cache }: { cache: string | undefined }) {
  const caches = useStatus().caches.filter(({ sessions }) => !sessions)
  const [open, setOpen] = useState(false)
  useEffect(() => {
    const onKey = (event: KeyboardEvent) => {
      if (event.key !== '/' || (event.target as Element).closest('input, textarea, dialog')) return
      event.preventDefault()
      setOpen(true)
    }
    addEventListener('keydown', onKey)
    return () => removeEventListener('keydown', onKey)
  }, [])

  const go = ({ cache, key, json }: Record<string, string>) => {
    setOpen(false)
    location.hash = href('key', { cache, [json ? 'json' : 'key']: key })
  }
  const busiest = caches.toSorted((a, b) => b.l1Entries - a.l1Entries)[0]?.name
  return (
    <>
      <button class="finder" aria-keyshortcuts="/" onClick={() => setOpen(true)}>
        <Icon name="search" />
        <span>Find a key</span>
        <kbd aria-hidden="true">/</kbd>
      </button>
      {open && (
        <FindDialog
          names={caches.map(({ name }) => name)}
          first={caches.some(({ name }) => name === cache) ? cache : busiest}
          go={go}
          close={() => setOpen(false)}
        />
      )}
    </>
  )
}

interface FindProps {
  names: string[]
  first: string | undefined
  go: (fields: Record<string, string>) => void
  close: () => void
}

function FindDialog({ names, first, go, close }: FindProps) {
  const [cache, setCache] = useState(first)
  return (
    <Dialog title="Find a key" onSubmit={go} onClose={close}>
      <label class="field">
        Cache
        <select name="cache" required value={cache} onChange={(event) => setCache(event.currentTarget.value)}>
          {names.map((name) => (
            <option key={name}>{name}</option>
          ))}
        </select>
      </label>
      <label class="field">
        Key
        <input name="key" required autofocus autocomplete="off" spellcheck={false} placeholder="42" />
      </label>
      <label class="row muted">
        <input name="json" type="checkbox" /> Read it as JSON, such as <code>[7, "news"]</code>
      </label>
      <footer class="row">
        <button type="button" onClick={close}>
          Cancel
        </button>
        <button class="primary">Open</button>
      </footer>
    </Dialog>
  )
}
