/** The value that `share` of `values` do not exceed. `NaN` if there are none. */
export function percentile(values: ArrayLike<number>, share: number): number {
  return Float64Array.from(values).sort()[Math.max(0, Math.ceil(values.length * share) - 1)] ?? NaN
}

export function median(values: ArrayLike<number>): number {
  return percentile(values, 0.5)
}

/** The median of each field. */
export function medians<Sample extends Record<keyof Sample, number>>(samples: Sample[]): Sample {
  const fields = Object.keys(samples[0]!) as (keyof Sample)[]
  return Object.fromEntries(fields.map((field) => [field, median(samples.map((sample) => sample[field]))])) as Sample
}

/**
 * Measures each entrant once per round, one at a time and in a rotating order, so that drift in the machine's speed
 * falls on all alike. One more round comes first as a warm-up. Gives each entrant's medians, in the order of `entrants`.
 */
export async function interleave<Entrant, Sample extends Record<keyof Sample, number>>(
  entrants: readonly Entrant[],
  rounds: number,
  measure: (entrant: Entrant) => Promise<Sample>,
): Promise<Sample[]> {
  const samples = entrants.map((): Sample[] => [])
  for (let round = 0; round <= rounds; round++) {
    for (let turn = 0; turn < entrants.length; turn++) {
      const index = (round + turn) % entrants.length
      const sample = await measure(entrants[index]!)
      if (round > 0) samples[index]!.push(sample)
    }
  }
  return samples.map(medians)
}
