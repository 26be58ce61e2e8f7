import type { ComponentChildren } from 'preact'
import { useLayoutEffect, useRef } from 'preact/hooks'

interface DialogProps {
  title: string
  onSubmit: (fields: Record<string, string>) => void
  onClose: () => void
  children: ComponentChildren
}

/** The `onSubmit` of a form: hands over its fields, and stays on the page. */
export function submitted(handle: (fields: Record<string, string>) => void) {
  return (event: SubmitEvent) => {
    event.preventDefault()
    handle(Object.fromEntries(new FormData(event.currentTarget as HTMLFormElement)) as Record<string, string>)
  }
}

/** A modal form. The browser keeps the focus inside it, closes it on Escape, and gives the focus back. */
export function Dialog({ title, onSubmit, onClose, children }: DialogProps) {
  const element = useRef<HTMLDialogElement>(null)
  useLayoutEffect(() => {
    const dialog = element.current!
    dialog.showModal()
    return () => dialog.close()
  }, [])
  return (
    <dialog ref={element} aria-label={title} onClose={onClose}>
      <form class="stack" onSubmit={submitted(onSubmit)}>
        <h2>{title}</h2>
        {children}
      </form>
    </dialog>
  )
}
