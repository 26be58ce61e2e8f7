void require('./use.cjs')(require('cachefence'))
