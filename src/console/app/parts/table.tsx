import type { ComponentChildren } from 'preact'

export interface Column<Row> {
  name: string
  cell: (row: Row) => ComponentChildren
  /** Aligned to the right. */
  number?: boolean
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
  const align = (column: Column<Row>) => (column.number ? 'number' : undefined)
  return (
    <div class="scroller">
      <table>
        <thead>
          <tr>
            {columns.map((column) => (
              <th key={column.name} scope="col" class={align(column)}>
                {column.name}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={id(row)}>
              {columns.map((column) => (
                <td key={column.name} class={align(column)}>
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
