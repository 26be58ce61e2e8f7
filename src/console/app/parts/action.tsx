import type { ComponentChildren } from 'preact'
import { useState } from 'preact/hooks'
import { reload } from '../poll.ts'
import { useStatus } from '../status.ts'
import { Dialog } from './dialog.tsx'
import { Icon, type IconName } from './icon.tsx'
import { Trouble } from './panel.tsx'
import { toast } from './toasts.tsx'

interface ActionProps {
  name: string
  icon?: IconName
  look?: 'primary' | 'bad'
  /** Why it cannot be done now. */
  unavailable?: string | false | undefined
  /** With a question, it asks first, and shows `children` as the explanation and any further fields. */
  question?: string
  children?: ComponentChildren
  /** Gets the dialog's fields, and resolves to what the user is told. */
  run: (fields: Record<string, string | undefined>) => Promise<string>
}

export const NO_LOADER = 'The instance that serves this console has no loader for this cache.'

/** A button that changes something. Viewers see it disabled. */
export function Action({ name, icon, look, unavailable, question, children, run }: ActionProps) {
  const obstacle = useStatus().user.role === 'operator' ? unavailable : 'This needs the operator role.'
  const [asking, setAsking] = useState(false)
  const [busy, setBusy] = useState(false)
  const [error, setError] = useState<string>()

  const perform = async (fields: Record<string, string>) => {
    if (busy) return
    setBusy(true)
    try {
      toast('good', await run({ ...fields, reason: fields.reason || undefined }))
      setAsking(false)
    } catch (failure) {
      const { message } = failure as Error
      setError(message)
      // The dialog may have been closed meanwhile.
      if (!document.querySelector('dialog[open]')) toast('bad', message)
    }
    setBusy(false)
    reload()
  }
  const press = () => {
    setError(undefined)
    if (question) setAsking(true)
    else void perform({})
  }

  return (
    <>
      <button class={look} disabled={Boolean(obstacle)} title={obstacle || undefined} aria-busy={busy} onClick={press}>
        {icon && <Icon name={icon} />}
        {name}
      </button>
      {asking && (
        <Dialog title={question!} onSubmit={(fields) => void perform(fields)} onClose={() => setAsking(false)}>
          {children}
          <label class="field">
            Reason, for the audit
            <input name="reason" maxlength={500} placeholder="Optional" autocomplete="off" autofocus />
          </label>
          <Trouble error={error} />
          <footer class="row">
            <button type="button" onClick={() => setAsking(false)}>
              Cancel
            </button>
            <button class={`primary ${look === 'bad' ? look : ''}`} aria-busy={busy}>
              {name}
            </button>
          </footer>
        </Dialog>
      )}
    </>
  )
}

export function PurgeField() {
  return (
    <label class="row">
      <input name="purge" type="checkbox" /> Also wait until the entries are gone from Redis
    </label>
  )
}
