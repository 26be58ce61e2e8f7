import type { ComponentChildren } from 'preact'

export interface Column<Row> {
  name: string
  cell: (row: Row) => ComponentChildren
  /** Aligned to the right. */
  number?: boolean
  /** On a narrow screen, where a row is a card, it has a line of its own and no label. */
  lead?: boolean
}

interface TableProps<Row> {
  /** `undefined` while they load. */
  rows: readonly Row[] | undefined
  columns: Column<Row>[]
  /** Keeps the keyboard's focus on its row while others come and go. */
  id: (row: Row) => string
  empty: ComponentChildren
}

export function Table<Row>({ rows, columns, id, empty }: TableProps<Row>) {
  if (!rows?.length) return <p class="empty">{rows ? empty : 'Loading…'}</p>
  const look = (column: Column<Row>) => (column.number ? 'number' : column.lead ? 'lead' : undefined)
  return (
    <div class="scroller">
      <table class={columns.some((column) => column.lead) ? 'cards' : undefined}>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} scope="col" class={look(column)}>
                {column.name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={id(row)}>
              {columns.map((column) => (
                <td key={column.name} class={look(column)} data-label={column.name}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  )
}
