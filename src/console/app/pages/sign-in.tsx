import { submitted } from '../parts/dialog.tsx'
import { Brand, Trouble } from '../parts/panel.tsx'
import { signIn } from '../session.ts'

export function SignIn({ refusal }: { refusal: string | undefined }) {
  return (
    <form class="panel stack sign-in" onSubmit={submitted(({ token }) => signIn(token!.trim()))}>
      <Brand>Console</Brand>
      <h1>Sign in</h1>
      <label class="field">
        Access token
        <input name="token" type="password" required autocomplete="current-password" ref={focus} />
      </label>
      <Trouble error={refusal} />
      <button class="primary">Sign in</button>
      <p class="muted">Whoever runs this service can give you a token. It is kept until you close this tab.</p>
    </form>
  )
}

function focus(input: HTMLInputElement | null): void {
  input?.focus()
}
