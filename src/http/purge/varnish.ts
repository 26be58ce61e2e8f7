import { hostname } from 'node:os'
import { checkOptions } from '../../values/options.ts'
import { checkSecret, checkUrl, type Edge, refusal, send } from './edge.ts'

export interface VarnishOptions {
  /** One Varnish server, not a load balancer before several. */
  url: string | undefined
  /** What `varnishd` has in its environment as `CACHEFENCE_PURGE_SECRET`. */
  secret: string | undefined
}

const LOOPBACK = /^(?:localhost|127(?:\.\d+){3}|\[::1\])$/

/**
 * A Varnish server whose VCL includes `cachefence.vcl`.
 *
 * @example
 * startPurger(cache, varnish({ url: 'http://10.0.0.5:6081', secret: process.env.CACHEFENCE_PURGE_SECRET }))
 */
export function varnish(options: VarnishOptions): Edge {
  checkOptions(options, ['url', 'secret'], 'varnish')
  const url = checkUrl(options?.url, 'url of varnish', 'http://10.0.0.5:6081')
  const secret = checkSecret(options.secret, 'secret of varnish', 'CACHEFENCE_PURGE_SECRET')
  // A loopback address is another server on each machine, and each needs a purger.
  const name = `Varnish at ${url.host}${LOOPBACK.test(url.hostname) ? ` on ${hostname()}` : ''}`
  return {
    name,
    // A request header may be 8 KB long (`http_req_hdr_len`).
    maxKeys: 500,
    async purge(keys, signal) {
      const headers = { 'cachefence-secret': secret, 'surrogate-key': keys.join(' ') }
      const reply = await send(name, url, { method: 'PURGE', headers, signal })
      // Without the VCL the request goes on to the application, which may well answer 200.
      if (reply.status === 200 && reply.headers.has('cachefence-purged')) return
      const hint = 'Check that its VCL includes cachefence.vcl, and that CACHEFENCE_PURGE_SECRET is the same secret.'
      throw refusal(name, reply, hint)
    },
  }
}
