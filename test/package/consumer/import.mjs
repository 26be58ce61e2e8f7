import * as cachefence from 'cachefence'
import use from './use.cjs'

await use(cachefence)
