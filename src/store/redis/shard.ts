import { lineageOf, parseInfo, type Info } from './lineage.ts'
import { Primary, type Server } from './primary.ts'

/**
 * A slot can leave a node, lose an invalidation elsewhere and come back with entries of this node's old lineage. Taking
 * in a slot gives the node a new configuration epoch, so that is part of its lineage.
 */
export function slotHistory(info: Info): string {
  return info('cluster_my_epoch') ?? ''
}

/** A link to one node of a Cluster. */
export class Shard extends Primary {
  #currentEpoch = ''

  constructor(timeout: number) {
    super(timeout, 'cluster')
  }

  override term = async (): Promise<string> => {
    const info = parseInfo(await this.send<string>('cluster', ['info']))
    this.#currentEpoch = info('cluster_current_epoch') ?? ''
    return slotHistory(info)
  }

  /** This node as the importer of a slot. Its epoch rises only when the move ends, so the Cluster's stands in. */
  importing(): Server {
    this.doubt()
    const lineage = (): string => lineageOf(this.lineage, this.#currentEpoch)
    return {
      get lineage() {
        return lineage()
      },
      call: (name, args) => this.call(name, args, true),
      run: (script, keys, args) => this.run(script, keys, args, true),
      doubt: () => this.doubt(),
    }
  }
}
