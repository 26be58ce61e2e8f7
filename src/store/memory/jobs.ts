import { StoreError } from '../../base/errors.ts'
import { JOB_LIMIT, type Jobs } from '../port.ts'

/** Job → the time at which it is due. */
export type JobState = Map<string, number>

export function isAnyDue(jobs: JobState, now: number): boolean {
  return jobs.values().some((due) => due <= now)
}

/** Applies the request, and returns the jobs taken, longest due first. */
export function changeJobs(jobs: JobState, { done = [], add = [], take }: Jobs, now: number): string[] {
  for (const job of done) jobs.delete(job)

  const fresh = new Set(add.map(([job]) => job).filter((job) => !jobs.has(job)))
  if (jobs.size + fresh.size > JOB_LIMIT) throw new StoreError(`More than ${JOB_LIMIT} delayed jobs would wait.`)
  for (const [job, delay] of add) jobs.set(job, now + delay)

  if (!take) return []
  const due = Array.from(jobs.entries().filter(([, time]) => time <= now)).sort((a, b) => a[1] - b[1])
  const taken = due.slice(0, take.limit).map(([job]) => job)
  for (const job of taken) jobs.set(job, now + take.hide)
  return taken
}
