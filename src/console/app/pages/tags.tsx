import { useState } from 'preact/hooks'
import { Action, PurgeField } from '../parts/action.tsx'
import { AuditTable } from '../parts/audit-table.tsx'
import { JobList } from '../parts/job-list.tsx'
import { Heading, Panel, Trouble } from '../parts/panel.tsx'
import { usePoll } from '../poll.ts'
import type { PageProps } from '../router.ts'
import { call } from '../session.ts'

export function TagsPage({ query }: PageProps) {
  const [typed, setTyped] = useState<{ query: URLSearchParams; tag: string }>()
  // Following a link to another tag replaces what was typed.
  const tag = typed?.query === query ? typed.tag : (query.get('tag') ?? '')
  const jobs = usePoll('GET /api/jobs', {}).data?.jobs.filter((job) => job.tag !== null) ?? []
  const { data, error } = usePoll('GET /api/audit', { query: { action: 'invalidateTag', limit: 10 } }, 10_000)
  const unavailable = tag === '' && 'Type a tag first.'
  return (
    <>
      <Heading title="Tags" about="Reach every entry that carries a tag, in all caches at once." />
      <Panel title="Act on a tag">
        <div class="inside row filters">
          <input
            aria-label="Tag"
            placeholder="org:7"
            spellcheck={false}
            value={tag}
            onInput={(event) => setTyped({ query, tag: event.currentTarget.value })}
          />
          <Action
            name="Refresh"
            icon="refresh"
            look="primary"
            unavailable={unavailable}
            question={`Refresh everything tagged ${tag}?`}
            run={async ({ reason }) => {
              await call('POST /api/tags/refresh', { body: { tag, reason } })
              return `Started to refresh ${tag}.`
            }}
          >
            <p>Each entry is loaded again, under the load limit. No reader waits for that.</p>
          </Action>
          <Action
            name="Invalidate"
            icon="remove"
            look="bad"
            unavailable={unavailable}
            question={`Invalidate everything tagged ${tag}?`}
            run={async ({ reason, purge }) => {
              await call('POST /api/tags/invalidate', { body: { tags: [tag], reason, purge: Boolean(purge) } })
              return `Invalidated ${tag} on every instance.`
            }}
          >
            <p>These entries are void at once, so the next read of each goes to the source.</p>
            <PurgeField />
          </Action>
        </div>
      </Panel>
      {jobs.length > 0 && (
        <Panel title="Latest refreshes">
          <JobList jobs={jobs.slice(0, 5)} />
        </Panel>
      )}
      <Trouble error={error} />
      <Panel title="Latest invalidations">
        <AuditTable entries={data?.entries} empty="No tag has been invalidated yet." />
      </Panel>
    </>
  )
}
