// Loads each module that is named, by `import` and by `require`, and prints how that went.
const { registerHooks } = require('node:module')

const files = new Set()
registerHooks({ load: (url, context, next) => (files.add(url), next(url, context)) })

async function load(name) {
  try {
    const imported = await import(name)
    const exports = Object.keys(imported)
    return { name, exports, same: exports.every((key) => require(name)[key] === imported[key]) }
  } catch (error) {
    return { name, missing: /^Cannot find package '(.+?)'/.exec(error.message)?.[1] ?? error.stack }
  }
}

void Array.fromAsync(process.argv.slice(2), load).then((modules) => {
  console.log(JSON.stringify({ modules, files: [...files] }))
})
