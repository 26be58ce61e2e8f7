import type { Select } from './connection.ts'

/** Whether readers see these transactions. */
export async function areVisible(select: Select, xids: readonly number[]): Promise<boolean> {
  const [row] = await select<{ snapshot: string }>('SELECT pg_current_snapshot()::text AS snapshot')
  return showsAll(row!.snapshot, xids)
}

/** Whether a snapshot, `xmin:xmax:running,…`, shows these committed transactions. The stream's ids are 32 bits, and wrap. */
export function showsAll(snapshot: string, xids: readonly number[]): boolean {
  const [, next, ...running] = snapshot.match(/\d+/g)!.map((xid) => Number(BigInt.asUintN(32, BigInt(xid))))
  const hidden = new Set(running)
  return xids.every((xid) => ((xid - next!) | 0) < 0 && !hidden.has(xid))
}
