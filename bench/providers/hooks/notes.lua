-- Does a hook's usual work: a signature, the JSON, and one stored request.

local saga = require "saga"

return saga.hook "notes" {
  starts = { "noted" },
  handle = function(request)
    local signature = saga.crypto.hex(saga.crypto.hmac("a key for the benchmark", request.body))
    local event = saga.json.decode(request.body)
    return { start = "noted", id = event.id, input = { signature = signature }, reply = "success" }
  end,
}
