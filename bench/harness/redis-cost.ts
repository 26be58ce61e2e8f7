import type { RedisServer } from '../../test/support/redis.ts'

/** Totals over `servers` since they started. `commands` includes those that scripts call. */
export async function redisUsage(servers: readonly RedisServer[]) {
  const reports = await Promise.all(servers.map((server) => server.client.info()))
  const total = (field: string): number =>
    reports.reduce((sum, report) => sum + Number(new RegExp(`^${field}:(.*)$`, 'm').exec(report)![1]), 0)
  return {
    cpuMs: (total('used_cpu_sys') + total('used_cpu_user')) * 1000,
    commands: total('total_commands_processed'),
    bytes: total('used_memory'),
  }
}

/** Adds what a measurement cost Redis per operation: milliseconds of CPU, and commands. */
export async function withRedisCost<Sample extends { operations: number }>(
  servers: readonly RedisServer[],
  measure: () => Promise<Sample>,
): Promise<Sample & { redisCpu: number; redisCommands: number }> {
  const before = await redisUsage(servers)
  const sample = await measure()
  const after = await redisUsage(servers)
  return {
    ...sample,
    redisCpu: (after.cpuMs - before.cpuMs) / sample.operations,
    redisCommands: (after.commands - before.commands) / sample.operations,
  }
}
