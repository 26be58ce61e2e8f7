export const SLOT_COUNT = 16_384

/** CRC-16/XMODEM, as the Cluster specification prescribes. */
const CRC_TABLE = Uint16Array.from({ length: 256 }, (_, byte) => {
  let crc = byte << 8
  for (let bit = 0; bit < 8; bit++) crc = crc & 0x8000 ? (crc << 1) ^ 0x1021 : crc << 1
  return crc
})

const NOT_ASCII = /\P{ASCII}/u

/** The slot of a key: that of the text in its first braces if there is any, else of the whole key. */
export function slotOf(key: string): number {
  const open = key.indexOf('{')
  const close = open < 0 ? -1 : key.indexOf('}', open)
  const text = close > open + 1 ? key.slice(open + 1, close) : key
  const bytes = NOT_ASCII.test(text) ? Buffer.from(text).toString('latin1') : text
  let crc = 0
  for (let at = 0; at < bytes.length; at++) crc = ((crc << 8) & 0xffff) ^ CRC_TABLE[(crc >> 8) ^ bytes.charCodeAt(at)]!
  return crc % SLOT_COUNT
}
