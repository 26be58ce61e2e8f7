import './styles/index.css'
import { render } from 'preact'
import { SignIn } from './pages/sign-in.tsx'
import { session, signInFromLink } from './session.ts'
import { Shell } from './shell.tsx'
import { restoreTheme } from './theme.ts'

function App() {
  const { token, refusal } = session.use()
  return token === null ? <SignIn refusal={refusal} /> : <Shell key={token} />
}

restoreTheme()
signInFromLink()
addEventListener('hashchange', signInFromLink)
render(<App />, document.querySelector('#app')!)
