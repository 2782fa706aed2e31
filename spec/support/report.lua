-- busted's plain output, then one line of totals.

return function(options)
  local handler = require "busted.outputHandlers.plainTerminal"(options)
  require("busted").subscribe({ "exit" }, function()
    local failed = handler.failuresCount + handler.errorsCount
    print(("%d passed, %d failed"):format(handler.successesCount, failed))
    return nil, true
  end)
  return handler
end
